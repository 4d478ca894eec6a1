"""Rows that differ from their histories are found, and rebuilt."""

import asyncio
from collections import Counter

import pytest

from runnerq import Activity, Client, NonRetryableError, activity, events
from runnerq.postgres import PostgresStorage, audit
from tests.support.watching import PATIENCE, Recording

Unserved = Activity("unserved")
OTHER_ID = "'00000000-0000-0000-0000-000000000001'"
DAMAGE = {
    "queue": "'elsewhere'",
    "type": "'other'",
    "status": "'nonsense'",
    "priority": "-5",
    "seq": "99",
    "attempt": "7",
    "attempts_spent": "7",
    "max_attempts": "NULL",
    "depth": "3",
    "root_id": OTHER_ID,
    "parent_id": OTHER_ID,
    "created_at": "created_at + interval '1 microsecond'",
    "due_at": "'infinity'",
    "finished_at": "NULL",
    "timeout": "'NaN'",
    "retry_delay": "0.5",
    "max_retry_delay": "0.5",
    "token": "1",
    "lease_expires_at": "now()",
    "executor_id": "'nobody'",
    "idempotency_key": "NULL",
    "metadata": "'[1]'",
    "generation": "2",
    "version": "'1'",
    "compensates": "true",
    "key": "'k'",
    "ordered": "true",
    "debounce": "1",
    "max_debounce": "1",
    "line_place": "1",
    "last_error": """'{"type": 1}'""",
}


@activity
async def fails(ctx):
    raise NonRetryableError("für immer") from OSError("the cause")


@activity
async def asks(ctx):
    return await ctx.wait_for_signal("answer")


async def verdicts(storage, **options):
    return [verdict async for verdict in storage.verify(**options)]


async def results(storage, **options):
    return [verdict.result for verdict in await verdicts(storage, **options)]


async def test_damage_to_each_column_is_named_and_repaired(client, storage, db, start_worker):
    heard = Recording(await start_worker(fails))
    await client.submit(fails, idempotency_key="key", metadata={"é": "😀"}, retry_delay=0.1)
    await heard.wait(events.ActivityFailed)
    row = "SELECT to_jsonb(a) FROM runnerq.activities a"
    whole = await db.fetchval(row)
    columns = set((await db.fetchrow("TABLE runnerq.activities")).keys())
    assert columns - set(DAMAGE) == {"id", "progress", "result", "trimmed", "parent_generation"}

    for column, value in DAMAGE.items():
        await db.execute(f"UPDATE runnerq.activities SET {column} = {value}")
        for repair, result in ((False, "differs"), (True, "repaired")):
            (verdict,) = await verdicts(storage, repair=repair)
            assert (verdict.result, verdict.differences) == (result, (column,))
        assert await db.fetchval(row) == whole, column
    assert await results(storage) == ["ok"]


async def test_a_deleted_row_is_rebuilt_and_runs(client, storage, db, start_worker):
    handle = await client.submit(asks)
    await client.signal(handle.id, "answer", 42)
    await db.execute("DELETE FROM runnerq.activities")
    (verdict,) = await verdicts(storage, repair=True)
    assert (verdict.result, verdict.reason) == ("repaired", "its row is missing")
    await start_worker(asks)
    assert await handle.result(PATIENCE) == 42

    await db.execute("UPDATE runnerq.activities SET status = 'failed'")
    assert await results(storage, repair=True) == ["repaired"]
    assert await handle.result(PATIENCE) == 42
    await db.execute("DELETE FROM runnerq.activities")
    assert "its result with it" in (await verdicts(storage))[0].reason


async def test_a_repaired_run_keeps_its_claim(client, storage, db, start_worker):
    go = asyncio.Event()

    @activity
    async def slow(ctx):
        await go.wait()

    heard = Recording(await start_worker(slow, lease=3600, heartbeat=600))
    handle = await client.submit(slow)
    await heard.wait(events.ActivityStarted)
    await db.execute("UPDATE runnerq.activities SET token = NULL, lease_expires_at = NULL")
    (verdict,) = await verdicts(storage, repair=True)
    assert verdict.differences == ("token", "lease_expires_at")
    go.set()
    await handle.result(PATIENCE)
    assert len(heard.of(events.ActivityStarted)) == 1


async def test_repair_wakes_a_waiter_that_the_damage_kept_asleep(client, storage, db, start_worker):
    heard = Recording(await start_worker(asks, wait_grace=0))
    handle = await client.submit(asks)
    await heard.wait(events.ActivityParked)
    await db.execute("UPDATE runnerq.activities SET status = 'scheduled'")
    await client.signal(handle.id, "answer", 42)
    assert await results(storage, repair=True) == ["repaired"]
    assert await handle.result(PATIENCE) == 42


async def test_a_trimmed_history_is_skipped_even_after_it_grows_again(client, storage):
    handle = await client.submit(Unserved)
    await client.cancel(handle.id)
    assert (await storage.sweep(None, None, 1e-6, 10)).histories == 1
    assert await results(storage, repair=True) == ["skipped"]
    await client.retry(handle.id)
    (verdict,) = await verdicts(storage, repair=True)
    assert (verdict.result, verdict.reason) == ("skipped", "its history was trimmed")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM runnerq.events WHERE seq = 2",
        "UPDATE runnerq.events SET detail = '[]' WHERE seq = 1",
        "UPDATE runnerq.events SET due_at = NULL WHERE seq = 3",
    ],
)
async def test_a_broken_history_is_reported_and_never_applied(client, storage, db, damage):
    handle = await client.submit(Unserved)
    await client.cancel(handle.id)
    await client.retry(handle.id)
    before = await storage.get_activity(handle.id)
    await db.execute(damage)
    assert await results(storage, repair=True) == ["broken"]
    assert await storage.get_activity(handle.id) == before


async def test_a_row_that_moves_on_during_the_repair_is_left_alone(client, storage, db):
    _, second = await client.submit_many(Unserved, range(2))
    await db.execute("UPDATE runnerq.activities SET depth = 5")
    repairing = storage.verify(repair=True)
    assert (await anext(repairing)).result == "repaired"
    await client.cancel(second.id)
    (verdict,) = [verdict async for verdict in repairing]
    assert (verdict.result, "run it again" in verdict.reason) == ("differs", True)
    assert (await storage.get_activity(second.id)).status == "cancelled"


async def test_every_activity_of_this_queue_is_judged_once(dsn, client, storage, db, monkeypatch):
    monkeypatch.setattr(audit, "PAGE", 3)
    async with await PostgresStorage.connect(dsn, queue="other") as other:
        await Client(other, plugins=[]).submit(Unserved)
    ids = [handle.id for handle in await client.submit_many(Unserved, range(20))]
    await db.execute("DELETE FROM runnerq.activities WHERE id = ANY ($1)", ids[2:9] + ids[16:])
    await db.execute("DELETE FROM runnerq.events WHERE activity_id = ANY ($1)", ids[10:15])
    found = await verdicts(storage)
    assert [verdict.id for verdict in found] == ids
    assert Counter(verdict.result for verdict in found) == {"ok": 4, "differs": 11, "skipped": 5}


async def test_beside_a_busy_worker_nothing_differs(client, storage, start_worker):
    @activity
    async def steps(ctx):
        for step in "abc":
            await ctx.run(step, int)

    heard = Recording(await start_worker(steps, concurrency=4))
    await client.submit_many(steps, [None] * 40)
    while len(heard.of(events.ActivityCompleted)) < 40:
        assert set(await results(storage, repair=True)) == {"ok"}


async def test_repair_wakes_those_who_await_what_had_finished(client, storage, db, start_worker):
    target = await client.submit(Unserved)
    await client.cancel(target.id)
    await db.execute("UPDATE runnerq.activities SET status = 'pending', finished_at = NULL")

    @activity
    async def waiter(ctx):
        await target.result()

    heard = Recording(await start_worker(waiter, wait_grace=0))
    await client.submit(waiter)
    await heard.wait(events.ActivityParked)
    assert await results(storage, repair=True) == ["repaired", "ok"]
    assert (await heard.wait(events.ActivityFailed)).failure.type == "ActivityCancelledError"


async def test_a_rebuilt_child_keeps_its_parents_generation(client, storage, db, start_worker):
    @activity
    async def parent(ctx):
        await ctx.spawn(Unserved, step="child")
        if ctx.generation < 2:
            await ctx.continue_as_new()

    await start_worker(parent)
    await (await client.submit(parent)).result(PATIENCE)
    children = (
        "SELECT parent_generation FROM runnerq.activities WHERE depth = 1 ORDER BY created_at"
    )
    await db.execute("DELETE FROM runnerq.activities WHERE depth = 1")
    assert Counter(await results(storage, repair=True)) == {"ok": 1, "repaired": 3}
    assert [row[0] for row in await db.fetch(children)] == [None, 1, 2]
