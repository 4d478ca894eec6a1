"""Deleting what has finished."""

import asyncio

import pytest

from runnerq import (
    Activity,
    ActivityNotFoundError,
    Client,
    NonRetryableError,
    Retention,
    activity,
    events,
)
from runnerq.postgres import PostgresStorage
from tests.support.watching import Recording

AT_ONCE = 1e-6
TABLES = ["activities", "events", "inputs", "steps", "idempotency_keys", "dependencies", "signals"]


@activity(max_attempts=1)
async def end_as(ctx, status: str):
    if status != "completed":
        raise (NonRetryableError if status == "failed" else ValueError)


@activity
async def family(ctx):
    await ctx.run("step", asyncio.sleep, 0)
    await ctx.wait_for_signal("go")
    await (await ctx.spawn(end_as, "completed", step="child", idempotency_key="child")).result()


@pytest.fixture
def sweep(make_worker):
    """Runs a worker with this retention until it has swept so many batches, and returns them."""

    async def run(batches=1, **retention):
        worker = make_worker(end_as, retention=Retention(**retention))
        heard = Recording(worker)
        async with worker:
            await heard.wait(events.RetentionSwept, batches)
        return [(e.trees, e.activities, e.histories) for e in heard.of(events.RetentionSwept)]

    return run


@pytest.fixture
async def one_of_each(client, make_worker):
    handles = await client.submit_many(end_as, ["completed", "failed", "dead_letter"])
    cancelled, _pending = await client.submit_many(Activity("unserved"), [1, 2])
    await client.cancel(cancelled.id)
    async with make_worker(end_as):
        await asyncio.gather(*(handle.result(30) for handle in handles), return_exceptions=True)


async def statuses(storage):
    return {row.status for row in await storage.list()}


@pytest.mark.usefixtures("one_of_each")
async def test_completed_work_has_its_own_clock(storage, sweep):
    assert await sweep(completed=AT_ONCE, failed=0) == [(1, 1, 0)]
    assert await statuses(storage) == {"failed", "dead_letter", "cancelled", "pending"}


@pytest.mark.usefixtures("one_of_each")
async def test_failed_covers_dead_letters_and_cancels_in_bounded_batches(storage, sweep):
    assert await sweep(2, completed=3600, failed=AT_ONCE, batch_size=2) == [(2, 2, 0), (1, 1, 0)]
    assert await statuses(storage) == {"completed", "pending"}


@pytest.mark.usefixtures("one_of_each")
async def test_events_may_go_before_their_activities(storage, sweep):
    assert await sweep(events=AT_ONCE) == [(0, 0, 4)]
    rows = await storage.list()
    assert len(rows) == 5
    assert [row.status for row in rows if await storage.events(row.id)] == ["pending"]
    (completed,) = await storage.list(status="completed")
    assert await Client(storage).handle(end_as, completed.id).result(0) is None


async def test_a_tree_goes_with_all_that_it_owns(client, db, make_worker, sweep):
    handle = await client.submit(family, idempotency_key="root")
    await client.signal(handle.id, "go", None)
    async with make_worker(family, end_as):
        await handle.result(30)
    assert await sweep(completed=AT_ONCE) == [(1, 2, 0)]
    left = {table: await db.fetchval(f"SELECT count(*) FROM runnerq.{table}") for table in TABLES}
    assert left == dict.fromkeys(TABLES, 0)
    with pytest.raises(ActivityNotFoundError):
        await handle.result(30)
    assert (await client.submit(family, idempotency_key="root", on_duplicate="no_reuse")).created


async def test_sweeps_repeat_and_keep_to_their_queue(client, dsn, start_worker):
    async with await PostgresStorage.connect(dsn, queue="elsewhere") as elsewhere:
        kept = await Client(elsewhere).submit(end_as, "completed")
        await Client(elsewhere).cancel(kept.id)
        retention = Retention(completed=AT_ONCE, failed=AT_ONCE, interval=0.02)
        heard = Recording(await start_worker(end_as, retention=retention))
        for count in (1, 2):
            await client.submit(end_as, "completed")
            await heard.wait(events.RetentionSwept, count)
        assert await statuses(elsewhere) == {"cancelled"}
