"""Workers in processes of their own."""

import asyncio
import os
from pathlib import Path

import pytest

from runnerq import ActivityFailedError, activity
from tests.support.processes import worker_process, worker_processes
from tests.support.watching import eventually

UNFINISHED = "SELECT count(*) FROM runnerq.activities WHERE status <> 'completed'"


@activity
async def record(ctx, number: int) -> None:
    with Path(ctx.deps, str(os.getpid())).open("a") as log:
        print(number, file=log)


@activity
async def outlive_first_worker(ctx) -> str:
    if ctx.attempt == 1:
        await asyncio.sleep(3600)
    return ctx.executor_id


async def test_four_processes_run_each_of_20_000_once(client, db, dsn, tmp_path):
    async with worker_processes(4, dsn, __name__, concurrency=100, deps=str(tmp_path)) as workers:
        await client.submit_many(record, range(20_000))
        await eventually(
            lambda: db.fetchval(f"SELECT pg_sleep(0.1) IS NOT NULL AND ({UNFINISHED}) = 0"), 100
        )
        reports = await asyncio.gather(*(worker.stop() for worker in workers))

    shares = [Path(tmp_path, str(worker.pid)).read_text().split() for worker in workers]
    assert sorted(int(number) for share in shares for number in share) == list(range(20_000))
    assert [report["counters"]["succeeded"] for report in reports] == list(map(len, shares))
    assert await db.fetchval("SELECT count(*) FROM runnerq.events") == 3 * 20_000


async def test_a_killed_workers_runs_finish_elsewhere(client, db, dsn, storage, start_worker):
    settings = {"lease": 0.3, "heartbeat": 0.05, "reaper_interval": 3600}
    async with worker_process(dsn, __name__, **settings) as victim:
        handles = await client.submit_many(outlive_first_worker, [None] * 5)
        last_attempt = await client.submit(outlive_first_worker, max_attempts=1)
        await eventually(
            lambda: db.fetchval("SELECT bool_and(status = 'running') FROM runnerq.activities")
        )
        victim.kill()
        assert await victim.exited() == -9

    survivor = await start_worker(outlive_first_worker)
    assert {await handle.result(30) for handle in handles} == {survivor.id}
    with pytest.raises(ActivityFailedError, match=f"dead_letter.*{victim.id} stopped renewing"):
        await last_attempt.result(30)
    assert [(e.name, e.attempt) for e in await storage.events(handles[0].id)][1:] == [
        ("activity_started", 1),
        ("activity_requeued", 1),
        ("activity_started", 2),
        ("activity_completed", 2),
    ]
