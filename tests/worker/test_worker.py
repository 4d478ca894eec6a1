"""Intake, the context, timeouts, leases and isolation."""

import asyncio
import contextvars
import threading

import pytest

from runnerq import (
    Activity,
    ActivityCancelledError,
    ActivityFailedError,
    Client,
    RunAbortedError,
    activity,
    events,
)
from runnerq.postgres import PostgresStorage
from runnerq.storage.messages import Write
from tests.support.watching import Recording, eventually, names

EXPIRE = "UPDATE runnerq.activities SET lease_expires_at = now() WHERE attempt = 1 AND token > 0"
CONNECTIONS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
      AND backend_type = 'client backend'
"""


@activity
async def ping(ctx) -> str:
    return "pong"


@activity
async def gated(ctx) -> int:
    await ctx.deps.wait()
    return ctx.attempt


async def test_a_worker_claims_only_its_types_on_its_queue(client, dsn, storage, start_worker):
    other = activity(name="other")(ping.handler)
    left = [await client.submit(other), await client.submit(Activity("unregistered"))]
    async with await PostgresStorage.connect(dsn, queue="elsewhere") as elsewhere:
        far = await Client(elsewhere).submit(ping)
        await start_worker(ping, other, activity_types=[ping])
        assert await (await client.submit(ping)).result(30) == "pong"
        assert await names(elsewhere, far.id) == ["activity_submitted"]
    assert [(await storage.get_activity(each.id)).status for each in left] == ["pending"] * 2

    await start_worker(other)
    assert await left[0].result(30) == "pong"
    assert (await storage.get_activity(left[1].id)).status == "pending"


async def test_register_serves_a_contract_or_swaps_in_a_fake(client, make_worker):
    ship = Activity("ship", input=int, output=str)
    worker = make_worker(ping)
    worker.register(ship, lambda ctx, number: f"parcel {number}")
    worker.register(ping, lambda ctx: "fake")
    async with worker:
        assert await (await client.submit(ship, 7)).result(30) == "parcel 7"
        assert await (await client.submit(ping)).result(30) == "fake"


async def test_slots_bound_the_claims_and_the_pool_does_not(client, dsn, storage, make_worker):
    gate = asyncio.Event()
    handles = await client.submit_many(gated, [None] * 60)
    async with await PostgresStorage.connect(dsn, pool_size=1) as narrow:
        worker = make_worker(gated, storage=narrow, concurrency=25, deps=gate)
        heard, peaks = Recording(worker), []
        worker.on("activity_started", lambda _: peaks.append(len(worker.snapshot().state.running)))
        async with worker:
            await heard.wait(events.ActivityStarted, 25)
            assert len(await storage.list(status="running")) == 25
            gate.set()
            await asyncio.gather(*(handle.result(30) for handle in handles))
    assert max(peaks) == 25
    # One statement has one time, so outcomes that share a time were written together.
    assert len({event.at for event in heard.of(events.ActivityCompleted)}) < 20


async def test_connections_are_the_pool_and_one_lazy_listener(dsn, db, make_worker, storage):
    await storage.close()
    await eventually(lambda: db.fetchval(f"SELECT ({CONNECTIONS}) = 0"))
    async with await PostgresStorage.connect(dsn, pool_size=1) as narrow:
        await Client(narrow).submit_many(ping, [None] * 3)
        assert await db.fetchval(CONNECTIONS) == 1
        async with make_worker(ping, storage=narrow), make_worker(ping, storage=narrow):
            await eventually(lambda: db.fetchval(f"SELECT ({CONNECTIONS}) = 2"))
            await (await Client(narrow).submit(ping)).result(30)
            assert await db.fetchval(CONNECTIONS) == 2


@pytest.mark.parametrize(("listen", "poll_interval"), [(True, 3600), (False, 0.02)])
async def test_either_hints_or_polling_finds_work(client, dsn, make_worker, listen, poll_interval):
    async with (
        await PostgresStorage.connect(dsn, listen=listen) as apart,
        make_worker(ping, storage=apart, poll_interval=poll_interval),
    ):
        for delay in (0, 0, 0.05):
            assert await (await client.submit(ping, delay=delay)).result(30) == "pong"


async def test_the_context_describes_the_run(client, start_worker):
    @activity
    async def look(ctx):
        assert ctx.deps is deps
        ctx.signal.raise_if_aborted()
        signal = [ctx.signal.aborted, ctx.signal.reason, ctx.signal.wait_blocking(0)]
        return [str(ctx.activity_id), ctx.activity_type, ctx.attempt, dict(ctx.metadata), signal]

    deps = object()
    await start_worker(look, deps=deps)
    handle = await client.submit(look, metadata={"tenant": "é"}, max_attempts=1)
    expected = [str(handle.id), "look", 1, {"tenant": "é"}, [False, None, False]]
    assert await handle.result(30) == expected


async def test_no_run_sees_what_another_set(client, start_worker):
    tenant = contextvars.ContextVar("tenant")

    def swap(ctx):
        before = tenant.get()
        tenant.set("leaked")
        return before

    @activity
    async def on_loop(ctx):
        return swap(ctx)

    tenant.set("at start")
    await start_worker(on_loop, in_thread := activity(swap), concurrency=1)
    for kind in (on_loop, in_thread, on_loop, in_thread):
        assert await (await client.submit(kind)).result(30) == "at start"


async def test_heartbeats_renew_the_lease_and_store_progress(client, storage, start_worker):
    @activity
    def count(ctx):
        ctx.progress(1, 2, "half")
        ctx.deps.wait(30)
        ctx.progress(2)

    async def row():
        return await storage.get_activity(handle.id)

    async def renewed():
        return (await row()).lease_expires_at > first.lease_expires_at

    async def reported():
        return (now := await row()).progress and now

    await start_worker(count, heartbeat=0.02, deps=(gate := threading.Event()))
    handle = await client.submit(count)
    first = await eventually(reported)
    assert first.progress.to_dict() == {"done": 1, "total": 2, "message": "half"}
    await eventually(renewed)
    gate.set()
    await handle.result(30)
    assert ((await row()).progress.done, (await row()).seq) == (2, 3)


async def test_a_timeout_aborts_the_signal_and_cancels_once(client, start_worker):
    seen = []

    @activity(timeout=0.02, max_attempts=2, retry_delay=0)
    async def slow(ctx):
        watcher = asyncio.create_task(ctx.signal.wait())
        try:
            await asyncio.sleep(3600)
        finally:
            await asyncio.sleep(0.03)  # a second cancel would cut this clean-up short
            seen.append((await watcher, ctx.signal.aborted, asyncio.current_task().cancelling()))

    heard = Recording(await start_worker(slow))
    with pytest.raises(ActivityFailedError, match=r"dead_letter.*timeout of 0.02 s") as failed:
        await (await client.submit(slow)).result(30)
    assert "in slow" in failed.value.failure.traceback
    assert seen == [("timeout", True, 1)] * 2
    assert (await heard.wait(events.ActivityDeadLetter)).cause == "timeout"
    assert len(heard.of(events.RunAborted, reason="timeout")) == 2


async def test_a_value_returned_after_the_timeout_is_committed(client, start_worker):
    @activity(timeout=0.01, max_attempts=1)
    def late(ctx) -> str:
        assert ctx.signal.wait_blocking(30)
        return ctx.signal.reason

    await start_worker(late)
    assert await (await client.submit(late)).result(30) == "timeout"


async def test_threads_that_overrun_keep_their_slots(client, storage, start_worker):
    @activity(timeout=0.01, max_attempts=1)
    def overrun(ctx):
        ctx.deps.wait(30)
        ctx.signal.wait_blocking(30)
        ctx.signal.raise_if_aborted()

    worker = await start_worker(overrun, ping, concurrency=2, deps=(gate := threading.Event()))
    heard = Recording(worker)
    await client.submit_many(overrun, [None] * 5)
    await heard.wait(events.RunAborted, 2)
    behind = await client.submit(ping)
    assert len(await storage.list(status="pending")) == 4
    assert len(worker.snapshot().state.running) == 2
    assert not heard.of(events.RunEnded)

    gate.set()
    assert await behind.result(30) == "pong"
    await heard.wait(events.ActivityDeadLetter, 5, cause="timeout")


async def test_a_handler_that_ignores_its_abort_loses_its_lease(client, storage, start_worker):
    @activity(timeout=0.01)
    def deaf(ctx) -> int:
        if ctx.attempt == 1:
            ctx.deps.wait(30)
        return ctx.attempt

    worker = await start_worker(deaf, lease=0.3, heartbeat=0.03, deps=(gate := threading.Event()))
    heard = Recording(worker)
    handle = await client.submit(deaf)
    second = await handle.result(30)
    assert second > 1
    assert worker.snapshot().state.running[0].attempt == 1

    gate.set()
    await heard.wait(events.ClaimLost, attempt=1)
    await heard.wait(events.RunEnded, attempt=1)
    assert (await storage.get_result(handle.id)).data == second


async def test_a_lost_claim_aborts_the_run_and_fences_its_result(client, db, storage, start_worker):
    reasons = []

    @activity
    def hold(ctx) -> int:
        if ctx.attempt == 1:
            ctx.signal.wait_blocking(30)
            with pytest.raises(RunAbortedError) as aborted:
                ctx.signal.raise_if_aborted()
            reasons.append(aborted.value.reason)
        return ctx.attempt

    async def expire():
        await db.execute(EXPIRE)
        return reasons

    heard = Recording(await start_worker(hold, heartbeat=0.1, concurrency=1))
    await start_worker(ping, reaper_interval=0.01)
    handle = await client.submit(hold)
    await eventually(expire)
    assert await handle.result(30) == 2
    assert reasons == ["claim_lost"]
    assert len(heard.of(events.ClaimLost)) == 1
    assert (await names(storage, handle.id)).count("activity_completed") == 1


async def test_any_reaper_takes_back_expired_leases_in_batches(client, storage, make_worker):
    await client.submit_many(gated, [None] * 4)
    last_attempt = await client.submit(gated, max_attempts=1, metadata={"a": "b"})
    await storage.exchange(Write("dead worker"), [], ["gated"], wanted=5, lease=0)

    reaper = make_worker(ping, reaper_batch_size=2, reaper_interval=3600)
    reaped = Recording(reaper)
    await reaper.start()
    await reaped.wait(events.AttemptFailed, 5, cause="lease_expired", attempt=1)
    assert len({event.at for event in reaped.of(events.AttemptFailed)}) == 3
    assert len(reaped.of(events.ActivityRequeued)) == 4
    assert reaped.of(events.ActivityDeadLetter)[0].metadata == {"a": "b"}
    assert not any(reaper.snapshot().counters.to_dict().values())
    with pytest.raises(ActivityFailedError, match=r"dead_letter.*LeaseExpired"):
        await last_attempt.result(30)


async def test_a_cancel_on_the_only_attempt_is_no_dead_letter(client, storage, start_worker):
    heard = Recording(await start_worker(gated, deps=asyncio.Event()))
    handle = await client.submit(gated, max_attempts=1)
    await heard.wait(events.ActivityStarted)
    await client.cancel(handle.id)
    await heard.wait(events.RunEnded)
    assert [event.reason for event in heard.of(events.RunAborted)] == ["cancelled"]
    assert not heard.of(events.ClaimLost)
    with pytest.raises(ActivityCancelledError):
        await handle.result(30)
    assert (await names(storage, handle.id))[-1] == "activity_cancelled"


async def test_an_abort_during_a_plain_wrapper_stops_the_coroutine_it_returns(client, start_worker):
    @activity(timeout=0.05, max_attempts=1)
    def wrapped(ctx):
        ctx.signal.wait_blocking(30)
        return asyncio.sleep(0, "ran on")

    await start_worker(wrapped)
    with pytest.raises(ActivityFailedError, match="past its timeout"):
        await (await client.submit(wrapped)).result(30)
