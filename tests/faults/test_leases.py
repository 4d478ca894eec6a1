"""Reapers beside drains, finishing runs and open transactions."""

import asyncio
import threading
import time

import pytest

from runnerq import Activity, Status, StopSummary, activity, events
from runnerq.postgres import PostgresStorage
from runnerq.storage.messages import Outcome, Write
from tests.support.watching import Recording, eventually, names

LEASE = 1.0
Other = Activity("other")
WAITING_FOR_A_LOCK = """
SELECT count(*) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE NOT l.granted AND a.datname = current_database()
"""


async def lock_waits(db):
    await db.execute("SELECT pg_stat_clear_snapshot()")
    return await db.fetchval(WAITING_FOR_A_LOCK)


async def hold(db, *ids):
    await db.execute("BEGIN")
    await db.execute("SELECT FROM runnerq.activities WHERE id = ANY ($1) FOR UPDATE", ids)


async def test_a_drain_of_three_leases_keeps_its_claims_and_hears_of_cancels(
    client, storage, make_worker, start_worker
):
    finish, runs = asyncio.Event(), []

    @activity
    async def long(ctx) -> None:
        runs.append(ctx.activity_id)
        await finish.wait()

    kept, cancelled = await client.submit(long), await client.submit(long)
    draining = make_worker(long, lease=LEASE, heartbeat=0.1)
    seen = Recording(draining)
    await draining.start()
    await seen.wait(events.ActivityStarted, 2)
    stopping = asyncio.create_task(draining.stop(grace=60))
    await start_worker(long)

    await asyncio.sleep(3 * LEASE)
    await client.cancel(cancelled.id)
    await seen.wait(events.RunAborted, activity_id=cancelled.id, reason="cancelled")
    finish.set()

    assert await stopping == StopSummary(drained=True, remaining=0)
    assert sorted(runs) == sorted([kept.id, cancelled.id])
    assert await names(storage, kept.id) == [
        "activity_submitted",
        "activity_started",
        "activity_completed",
    ]


async def test_an_activity_that_finishes_between_the_reapers_scan_and_update_stays_finished(
    client, storage, db
):
    handle = await client.submit(Other)
    (claim,) = (await storage.exchange(Write("late"), [], [Other.name], 1, 0.0)).claims
    # The reaper looks for waiters after its scan, and this copy waits there for the test.
    await db.execute("""
        SELECT pg_advisory_lock(1);
        ALTER FUNCTION runnerq.waiters RENAME TO real_waiters;
        CREATE FUNCTION runnerq.waiters(targets uuid[]) RETURNS uuid[] LANGUAGE plpgsql
        SET lock_timeout = 0 AS $$
        BEGIN
            IF current_query() LIKE '%runnerq.reap%' THEN PERFORM pg_advisory_xact_lock(1); END IF;
            RETURN runnerq.real_waiters(targets);
        END $$
    """)
    reaping = asyncio.create_task(storage.reap(Write("reaper"), 10, []))
    await eventually(lambda: lock_waits(db))
    await storage.exchange(Write("late"), [Outcome(handle.id, claim.token, 0.0, "7")], [], 0, 1.0)
    await db.execute("SELECT pg_advisory_unlock(1)")

    assert not await reaping
    assert await handle.result(0) == 7
    assert (await names(storage, handle.id))[-1] == "activity_completed"


async def test_one_row_held_by_an_open_transaction_fails_no_neighbour(
    client, storage, db, make_worker
):
    go = asyncio.Event()

    @activity(max_attempts=1)
    async def together(ctx, with_step: bool) -> str:
        await go.wait()
        return await ctx.run("step", asyncio.sleep, 0, "done") if with_step else "done"

    handles = await client.submit_many(together, [False, False, True, True])
    worker = make_worker(together)
    seen = Recording(worker)
    await worker.start()
    await seen.wait(events.ActivityStarted, len(handles))
    held, free = handles[::2], handles[1::2]
    await hold(db, *(handle.id for handle in held))
    go.set()

    assert [await handle.result(30) for handle in free] == ["done", "done"]
    for handle in held:
        assert (await storage.get_activity(handle.id)).status == Status.RUNNING
    await db.execute("ROLLBACK")
    assert [await handle.result(30) for handle in held] == ["done", "done"]


async def test_a_key_held_by_an_open_transaction_holds_up_no_other_submit(client, db):
    async with db.transaction():
        first = await client.submit(Other, idempotency_key="held", connection=db)
        waiting, *others = (
            asyncio.create_task(client.submit(Other, idempotency_key=key))
            for key in ("held", "a", "b", None)
        )
        assert all(handle.created for handle in await asyncio.gather(*others))
        assert not waiting.done()
    assert (await waiting).id == first.id


async def test_a_heartbeat_goes_ahead_of_writes_that_wait_for_a_connection(dsn, client, db):
    handle = await client.submit(Other)
    finished = []

    async def note(name, call):
        await call
        finished.append(name)

    async with await PostgresStorage.connect(dsn, pool_size=1) as narrow:
        await hold(db, handle.id)
        outcome = Outcome(handle.id, 1, 0.0, "null")
        blocked = asyncio.create_task(narrow.exchange(Write(), [outcome], [], 0, 60))
        await eventually(lambda: lock_waits(db))
        async with asyncio.TaskGroup() as group:
            group.create_task(note("read", narrow.get_activity(handle.id)))
            group.create_task(note("heartbeat", narrow.heartbeat([], 60)))
            await db.execute("ROLLBACK")
        await asyncio.gather(blocked, return_exceptions=True)
    assert finished == ["heartbeat", "read"]


async def test_a_table_lock_that_outlasts_the_lease_costs_no_run_its_claim(client, db, make_worker):
    finish = asyncio.Event()

    @activity(max_attempts=1)
    async def long(ctx) -> str:
        await finish.wait()
        return "done"

    handle = await client.submit(long)
    worker, reaper = (
        make_worker(long, lease=LEASE, heartbeat=0.1),
        make_worker(reaper_interval=0.01),
    )
    seen = Recording(worker, reaper)
    await worker.start()
    await seen.wait(events.ActivityStarted)
    await reaper.start()
    async with db.transaction():
        await db.execute("LOCK runnerq.activities")
        await seen.wait(events.WorkerError, operation="reap", executor_id=reaper.id)
        # No heartbeat is left waiting, so the reaper is first in line when the lock goes.
        await db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND query LIKE 'SELECT % runnerq.heartbeat(%' "
            "AND pid <> pg_backend_pid()"
        )
    await asyncio.sleep(0.3)
    finish.set()
    assert await handle.result(30) == "done"


@pytest.mark.parametrize("taken_over", [True, False])
async def test_a_run_that_froze_past_its_lease_asks_before_it_starts_a_step(
    dsn, client, make_worker, taken_over
):
    charges = []

    async def charge(attempt: int) -> None:
        charges.append(attempt)

    def reap_elsewhere():
        async def reap():
            async with await PostgresStorage.connect(dsn) as other:
                await eventually(lambda: other.reap(Write("other"), 1, []))

        asyncio.run(reap())

    @activity
    async def pay(ctx) -> None:
        if ctx.attempt == 1:
            # Joining a thread blocks the loop, so no heartbeat can run before the step.
            freeze = threading.Thread(
                target=reap_elsewhere if taken_over else lambda: time.sleep(0.4)
            )
            freeze.start()
            freeze.join()
        await ctx.run("charge", charge, ctx.attempt)

    # With one connection, the worker's own reaper has had its one look before the claim.
    async with await PostgresStorage.connect(dsn, pool_size=1) as own:
        worker = make_worker(pay, storage=own, lease=0.3, heartbeat=0.1, reaper_interval=60)
        async with worker:
            await (await client.submit(pay)).result(timeout=30)
    assert charges == [2 if taken_over else 1]
