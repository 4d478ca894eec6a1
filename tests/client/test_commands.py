"""The operator's commands: what each does, what it refuses, and how it fares in a race."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import pytest

from runnerq import (
    Activity,
    ActivityCancelledError,
    ActivityFailedError,
    ActivityNotFoundError,
    Client,
    ConfigurationError,
    InvalidStatusError,
    NonRetryableError,
    SignalTimeoutError,
    activity,
    events,
)
from runnerq.data.records import UNFINISHED
from runnerq.postgres import PostgresStorage
from tests.support.proxy import Proxy
from tests.support.watching import PATIENCE, Recording, eventually, names

Unserved = Activity("unserved")


@dataclass
class Vote:
    weight: int


@activity
async def echo(ctx, value):
    return value


@activity
async def breaks(ctx, key):
    """Fails while its key is in `ctx.deps`."""
    if key in ctx.deps:
        raise NonRetryableError(key)
    return key


@activity
async def awaits_unserved(ctx):
    return await (await ctx.spawn(Unserved, step="child")).result()


@pytest.fixture(autouse=True)
async def _rows_still_fold(storage):
    yield
    assert [verdict async for verdict in storage.verify() if verdict.result != "ok"] == []


async def status(storage, id):
    return (await storage.get_activity(id)).status


async def failed(handle):
    with pytest.raises(ActivityFailedError) as raised:
        await handle.result(PATIENCE)
    return raised.value


async def blocked(db, count):
    """Wait until so many statements are waiting for a lock."""
    waiting = "SELECT count(DISTINCT pid) >= $1 FROM pg_locks WHERE NOT granted"
    await eventually(lambda: db.fetchval(waiting, count))


async def test_cancel_is_stored_published_and_raised_by_the_handle(client, storage):
    heard = Recording(client)
    handle = await client.submit(Unserved)
    waiting = asyncio.create_task(failed(handle))
    await client.cancel(str(handle.id))
    assert isinstance(await waiting, ActivityCancelledError)
    assert heard == await storage.events(handle.id)
    assert await names(storage, handle.id) == ["activity_submitted", "activity_cancelled"]


async def test_a_running_handler_hears_of_a_cancel_without_waiting_for_a_heartbeat(
    dsn, storage, start_worker
):
    @activity
    def stubborn(ctx):
        ctx.signal.wait_blocking(PATIENCE)
        return "too late"

    worker = await start_worker(stubborn, lease=3600, heartbeat=600)
    heard = Recording(worker)
    async with await PostgresStorage.connect(dsn) as elsewhere:
        client = Client(elsewhere, plugins=[])
        handle = await client.submit(stubborn)
        await heard.wait(events.ActivityStarted)
        await client.cancel(handle.id)
        await heard.wait(events.RunAborted, reason="cancelled")
    await heard.wait(events.RunEnded)
    assert not heard.of(events.ClaimLost)
    assert (await names(storage, handle.id))[-1] == "activity_cancelled"
    assert await storage.get_result(handle.id) is None


@pytest.mark.parametrize(("cascade", "left"), [(True, "cancelled"), (False, "pending")])
async def test_cascade_reaches_past_a_finished_child(client, storage, start_worker, cascade, left):
    @activity
    async def middle(ctx):
        await ctx.spawn(Unserved, step="leaf")

    @activity
    async def root(ctx):
        await (await ctx.spawn(middle, step="middle")).result()
        await ctx.wait_for_signal("never")

    await start_worker(root, middle, wait_grace=0)
    handle = await client.submit(root)
    await eventually(lambda: storage.list(type=middle, status="completed"))
    await client.cancel(handle.id, cascade=cascade)
    tree = {record.type: record.status for record in await storage.list()}
    assert tree == {"root": "cancelled", "middle": "completed", "unserved": left}

    await client.retry(handle.id)
    assert [record.status for record in await storage.list(type=Unserved)] == ["pending"]


@pytest.mark.parametrize("wait_grace", [0, 600])
async def test_a_cancel_wakes_the_waiter(client, storage, start_worker, wait_grace):
    await start_worker(awaits_unserved, wait_grace=wait_grace)
    parent = await client.submit(awaits_unserved)
    await eventually(lambda: storage.waits(parent.id))
    if not wait_grace:
        await eventually(lambda: storage.list(status="waiting"))
    (child,) = await storage.list(type=Unserved)
    await client.cancel(child.id)
    error = await failed(parent)
    assert (error.status, error.failure.type) == ("failed", "ActivityCancelledError")


async def test_retry_gives_a_fresh_budget_of_attempts(client, start_worker):
    attempts = []

    @activity(max_attempts=2, retry_delay=0.001)
    async def flaky(ctx):
        attempts.append(ctx.attempt)
        if len(attempts) < 4:
            raise OSError

    await start_worker(flaky)
    handle = await client.submit(flaky)
    assert (await failed(handle)).status == "dead_letter"
    await client.retry(handle.id)
    await handle.result(PATIENCE)
    assert attempts == [1, 2, 1, 2]


async def test_retry_keeps_successful_steps_and_clears_failed_ones(client, start_worker):
    calls = Counter()

    def step(name):
        calls[name] += 1
        if calls == {"good": 1, "bad": 1}:
            raise NonRetryableError
        return name

    @activity
    async def flow(ctx):
        return [await ctx.run(name, step, name) for name in ("good", "bad")]

    await start_worker(flow)
    handle = await client.submit(flow)
    await failed(handle)
    await client.retry(handle.id)
    assert await handle.result(PATIENCE) == ["good", "bad"]
    assert calls == {"good": 1, "bad": 2}


async def test_retry_clears_a_signal_timeout(client, start_worker):
    timeouts = [0]

    @activity
    async def asks(ctx):
        return await ctx.wait_for_signal("answer", timeout=timeouts.pop() if timeouts else None)

    await start_worker(asks, wait_grace=0)
    handle = await client.submit(asks)
    assert (await failed(handle)).failure.type == SignalTimeoutError.__name__
    await client.retry(handle.id)
    await client.signal(handle.id, "answer", 42)
    assert await handle.result(PATIENCE) == 42


@pytest.mark.parametrize("together", [True, False])
async def test_retry_takes_failed_children_along(client, storage, start_worker, together):
    @activity
    async def parent(ctx):
        children = await ctx.spawn_many(breaks, ["a", "b", "c"], step="children")
        if together:
            return await ctx.wait_all(children)
        return [await child.result() for child in children]

    broken = {"a", "c"}
    heard = Recording(await start_worker(parent, breaks, deps=broken, wait_grace=0))
    handle = await client.submit(parent)
    await heard.wait(events.ActivityFailed, 3)
    broken.clear()
    await client.retry(handle.id)
    assert await handle.result(PATIENCE) == ["a", "b", "c"]
    assert len(heard.of(events.ActivityStarted, activity_type="breaks")) == 5
    assert len(await storage.list()) == 4


async def test_retry_leaves_a_child_that_lost_a_race(client, storage, start_worker):
    @activity
    async def parent(ctx):
        racers = await ctx.spawn_many(Unserved, [1, 2], step="racers")
        await ctx.wait_any(racers)

    heard = Recording(await start_worker(parent, wait_grace=0))
    handle = await client.submit(parent)
    await heard.wait(events.ActivityParked)
    first, loser = await storage.list(type=Unserved)
    await client.cancel(first.id)
    await failed(handle)
    await client.cancel(loser.id)
    await client.retry(handle.id)
    assert await status(storage, first.id) == "pending"
    assert await status(storage, loser.id) == "cancelled"


async def test_a_cancelled_tree_resumes_whole_and_its_sleep_keeps_its_end(
    client, storage, start_worker
):
    @activity
    async def parent(ctx):
        child = await ctx.spawn(Unserved, step="child")
        await asyncio.gather(ctx.sleep("nap", 3600), child.result())

    heard = Recording(await start_worker(parent, wait_grace=0))
    handle = await client.submit(parent)
    before = await heard.wait(events.ActivityParked)
    await client.cancel(handle.id)
    await client.retry(handle.id)
    assert (await heard.wait(events.ActivityParked, 2)).due_at == before.due_at
    assert [record.status for record in await storage.list(type=Unserved)] == ["pending"]


async def test_reschedule_and_run_now(client, storage, start_worker):
    handle = await client.submit(echo, 1)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    await client.reschedule(handle.id, tomorrow)
    record = await storage.get_activity(handle.id)
    assert (record.status, record.due_at) == ("scheduled", tomorrow)
    await client.reschedule(handle.id, delay=timedelta(hours=1))
    moved = (await storage.events(handle.id))[-1]
    assert moved.due_at - moved.at == timedelta(hours=1)

    await start_worker(echo, poll_interval=600)
    await client.run_now(handle.id)
    assert await handle.result(PATIENCE) == 1


async def test_run_now_and_set_priority_decide_the_order(client, make_worker):
    first, second, third = await client.submit_many(echo, range(3))
    await client.run_now(first.id)  # which must not send it to the back
    await client.set_priority(third.id, "high")
    worker = make_worker(echo, concurrency=1)
    heard = Recording(worker)
    await worker.start()
    await heard.wait(events.ActivityCompleted, 3)
    order = [event.activity_id for event in heard.of(events.ActivityCompleted)]
    assert order == [third.id, first.id, second.id]


async def test_set_priority_leaves_a_claim_alone(client, storage, start_worker):
    @activity
    async def asks(ctx):
        return await ctx.wait_for_signal("go")

    heard = Recording(await start_worker(asks, wait_grace=600))
    handle = await client.submit(asks)
    await heard.wait(events.ActivityStarted)
    await client.set_priority(handle.id, "low")
    await client.signal(handle.id, "go", "on")
    assert await handle.result(PATIENCE) == "on"
    assert len(heard.of(events.ActivityStarted)) == 1
    assert (await storage.get_activity(handle.id)).priority == "low"


async def test_a_signal_can_be_a_list_of_dataclasses(client, start_worker):
    @activity
    async def counts(ctx):
        return sum(vote.weight for vote in await ctx.wait_for_signal("votes", type=list[Vote]))

    await start_worker(counts)
    handle = await client.submit(counts)
    await client.signal(handle.id, "votes", [Vote(2), Vote(3)])
    assert await handle.result(PATIENCE) == 5


async def test_delete_takes_a_finished_tree_whole(client, storage, db, start_worker):
    await start_worker(awaits_unserved, wait_grace=0)
    root = await client.submit(awaits_unserved, idempotency_key="key")
    await eventually(lambda: storage.list(status="waiting"))
    await client.signal(root.id, "unread")
    await client.cancel(root.id, cascade=False)
    (child,) = await storage.list(type=Unserved)
    with pytest.raises(InvalidStatusError, match="has not finished"):
        await client.delete(root.id)
    await client.cancel(child.id)
    with pytest.raises(InvalidStatusError, match="delete its root"):
        await client.delete(child.id)

    await client.delete(root.id)
    owned = "activities events inputs steps waits signals dependencies idempotency_keys"
    for table in owned.split():
        assert not await db.fetch(f"TABLE runnerq.{table}"), table


async def test_the_wrong_status_or_id_is_refused_and_nothing_is_stored(
    dsn, client, storage, start_worker
):
    await start_worker(echo)
    done, pending = await client.submit(echo, 1), await client.submit(Unserved)
    await done.result(PATIENCE)
    async with await PostgresStorage.connect(dsn, queue="other") as other:
        foreign = await Client(other, plugins=[]).submit(Unserved)
    for command in (
        client.cancel,
        client.retry,
        client.run_now,
        partial(client.reschedule, delay=1),
        partial(client.set_priority, priority="high"),
    ):
        with pytest.raises(InvalidStatusError, match="it is completed, and would have to be"):
            await command(done.id)
        for unknown in (uuid4(), foreign.id):
            with pytest.raises(ActivityNotFoundError):
                await command(unknown)
    with pytest.raises(InvalidStatusError, match=r"pending, .* failed, dead_letter or cancelled"):
        await client.retry(pending.id)
    with pytest.raises(ActivityNotFoundError):
        await client.delete(foreign.id)
    assert [record.seq for record in await storage.list()] == [1, 3]


async def test_bad_arguments_are_named(client):
    id, now = uuid4(), datetime.now(UTC)
    for command, cause in (
        (client.cancel("seven"), "a UUID"),
        (client.reschedule(id), "run_at or delay"),
        (client.reschedule(id, now, delay=1), "run_at"),
        (client.reschedule(id, now.replace(tzinfo=None)), "timezone"),
        (client.reschedule(id, delay=-1), "delay"),
        (client.set_priority(id, "urgent"), "one of low"),
    ):
        with pytest.raises(ConfigurationError, match=cause):
            await command


async def test_a_cancel_catches_a_child_spawned_while_it_waited(client, storage, db, start_worker):
    go = asyncio.Event()

    @activity
    async def parent(ctx):
        await go.wait()
        await ctx.spawn(Unserved, step="child")
        await ctx.signal.wait()

    heard = Recording(await start_worker(parent))
    handle = await client.submit(parent)
    await heard.wait(events.ActivityStarted)
    async with db.transaction():
        await db.execute("SELECT FROM runnerq.activities FOR UPDATE")
        go.set()
        await blocked(db, 1)
        cancelling = asyncio.create_task(client.cancel(handle.id))
        await blocked(db, 2)
    await cancelling
    assert {record.status for record in await storage.list()} == {"cancelled"}


async def test_of_several_retries_at_once_only_one_counts(client):
    handle = await client.submit(Unserved)
    await client.cancel(handle.id)
    replies = await asyncio.gather(
        *(client.retry(handle.id) for _ in range(4)), return_exceptions=True
    )
    assert Counter(map(type, replies)) == {type(None): 1, InvalidStatusError: 3}


async def test_cancels_race_claims_spawns_and_finishes(client, storage, db, start_worker):
    @activity
    async def tree(ctx, depth):
        if depth:
            await ctx.wait_all(await ctx.spawn_many(tree, [depth - 1] * 3, step="children"))

    workers = [await start_worker(tree, wait_grace=grace) for grace in (0, 0.05)]
    heard = Recording(*workers)

    async def race(head_start):
        handle = await client.submit(tree, 2)
        await asyncio.sleep(head_start)
        try:
            await client.cancel(handle.id)
        except InvalidStatusError:
            assert await status(storage, handle.id) == "completed"
        else:
            unfinished = await storage.list(status=UNFINISHED, limit=1000)
            assert handle.id not in {record.root_id for record in unfinished}

    await asyncio.gather(*(race(n / 100) for n in range(30)))
    await eventually(lambda: not any(worker.snapshot().state.running for worker in workers))
    endings = await db.fetch(
        "SELECT array_agg(e.seq) = ARRAY[a.seq] FROM runnerq.activities a"
        " LEFT JOIN runnerq.events e ON e.activity_id = a.id"
        " AND e.name IN ('activity_completed', 'activity_cancelled') GROUP BY a.id"
    )
    assert all(ends_once for (ends_once,) in endings)
    assert not heard.of(events.ClaimLost)


async def test_a_command_whose_reply_is_lost_takes_effect_once(dsn, storage):
    async with Proxy(dsn) as proxy, await PostgresStorage.connect(proxy.dsn) as flaky:
        client = Client(flaky, plugins=[])
        heard = Recording(client)
        id = (await client.submit(Unserved)).id
        for command in (
            client.reschedule(id, delay=60),
            client.run_now(id),
            client.set_priority(id, "high"),
            client.signal(id, "go"),
            client.cancel(id),
            client.retry(id),
            client.cancel(id),
        ):
            lost = proxy.swallow_reply(b"runnerq.command")
            await command
            assert lost.done()
        assert heard == await storage.events(id)
        assert len(heard) == 8

        lost = proxy.swallow_reply(b"runnerq.delete_tree")
        await client.delete(id)
        assert lost.done()
        assert await storage.get_activity(id) is None
