import asyncio
from datetime import timedelta

import pytest

from runnerq import ConfigurationError, Worker, events
from runnerq.observers import StorageReporter
from runnerq.postgres import PostgresStorage
from tests.support.watching import Recording, eventually
from tests.support.workload import fine, stuck


async def statuses(storage):
    return {each.snapshot.info.id: each.status for each in await storage.executors()}


async def becomes(storage, expected):
    async def matches():
        return await statuses(storage) == expected

    await eventually(matches)


async def test_a_worker_is_live_then_draining_then_stopped(storage, client, make_worker):
    worker = make_worker(stuck, labels={"region": "eu"})
    worker.observe(StorageReporter(min_gap=0))
    heard = Recording(worker)
    await worker.start()
    await becomes(storage, {worker.id: "live"})

    handle = await client.submit(stuck)
    await heard.wait(events.ActivityStarted)
    stopping = asyncio.create_task(worker.stop(grace=60))
    await becomes(storage, {worker.id: "draining"})
    (record,) = await storage.executors()
    assert [run.id for run in record.snapshot.state.running] == [handle.id]

    await worker.stop(grace=0)
    await stopping
    (record,) = await storage.executors()
    assert (record.status, record.snapshot) == ("stopped", worker.snapshot())


async def test_the_last_report_has_what_the_gap_held_back(storage, client, make_worker):
    worker = make_worker(fine)
    worker.observe(StorageReporter(interval=timedelta(hours=1), min_gap=3600))
    async with worker:
        await (await client.submit(fine)).result()
    (record,) = await storage.executors()
    assert record.snapshot.counters.succeeded == 1


async def test_a_worker_that_cannot_report_is_lost_and_works_on(dsn, storage, client, make_worker):
    worker = make_worker(fine)
    heard = Recording(worker)
    async with await PostgresStorage.connect(dsn) as other:
        worker.observe(StorageReporter(other, interval=0.05))
        await worker.start()
        await eventually(storage.executors)
    failure = await heard.wait(events.ListenerError)
    assert "StorageReporter" in failure.listener
    await becomes(storage, {worker.id: "lost"})
    assert await (await client.submit(fine)).result() == "done"


async def test_one_reporter_serves_several_workers_and_leaves_no_task(storage, make_worker):
    reporter = StorageReporter()
    first, second = make_worker(fine), make_worker(fine)
    for worker in (first, second):
        worker.observe(reporter)
        await worker.start()
    await first.stop()
    await becomes(storage, {first.id: "stopped", second.id: "live"})
    await second.stop()
    assert "report_executor" not in {task.get_coro().__name__ for task in asyncio.all_tasks()}


async def test_rows_stay_bounded_as_workers_come_and_go(storage, db, start_worker):
    for _ in range(230):
        await storage.save_executor(Worker(storage, plugins=[]).snapshot(), stopped=True)
    assert len(await storage.executors()) <= 201

    await db.execute("UPDATE runnerq.executors SET last_seen = last_seen - interval '2 days'")
    worker = await start_worker(fine, plugins=["fleet"])
    await becomes(storage, {worker.id: "live"})


@pytest.mark.parametrize("bad", [0, -1, float("nan"), "10", True, None])
def test_a_bad_interval_is_refused(bad):
    with pytest.raises(ConfigurationError, match="interval must be seconds"):
        StorageReporter(interval=bad)


async def test_a_storage_that_cannot_take_reports_stops_the_start(make_worker):
    worker = make_worker(fine)
    worker.observe(StorageReporter(object()))
    with pytest.raises(ConfigurationError, match="save_executor"):
        await worker.start()
