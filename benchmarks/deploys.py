"""What deploying safely costs: the replay check, and work that is pinned to another version."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measures import BULK, Figures, drain
from benchmarks.queues import STEPS, RunnerQ, step
from benchmarks.rig import SQL, opened
from runnerq import ActivityContext, Client, Worker, activity
from runnerq.postgres import PostgresStorage

PIN = Path(__file__).with_name("deploys.sql").read_text()


@activity
async def order(ctx: ActivityContext, number: int) -> None:
    for name in STEPS:
        await ctx.run(name, step)
    await ctx.wait_for_signal("delivered")


async def replay_check(dsn: str, jobs: int) -> Figures:
    """The command, less its time on the empty queue, with the peak of its larger process."""
    async with opened(RunnerQ(), dsn) as db, PostgresStorage.connect(dsn) as storage:
        start_up, _ = await asyncio.to_thread(_check, dsn, 0)
        async with Client(storage, plugins=[]) as client:
            for first in range(0, jobs, BULK):
                await client.submit_many(order, range(first, min(first + BULK, jobs)))
        async with Worker(storage, [order], concurrency=200, wait_grace=0, plugins=[]):
            while await storage.list(status=["pending", "running"], limit=1):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        await db.execute(SQL["settle"])
    seconds, megabytes = await asyncio.to_thread(_check, dsn, jobs)
    return {"seconds": seconds - start_up, "start_up_s": start_up, "megabytes": megabytes}


def _check(dsn: str, expected: int) -> tuple[float, float]:
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "runnerq", "replay-check", f"{__name__}:order", "--json"],
        env=os.environ | {"RUNNERQ_DSN": dsn},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        peak = 0.0
        while process.poll() is None:
            peak = max(peak, _peak_megabytes(process.pid))
            time.sleep(0.02)
        seconds, report = time.monotonic() - began, json.loads(process.communicate()[0])
    if report["checked"] != expected or report["findings"]:
        raise RuntimeError(f"the check of {expected} workflows gave {report}")
    return seconds, peak


def _peak_megabytes(pid: int) -> float:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for each in lists for child in each.read_text().split()]
        own = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    except (OSError, IndexError):  # it has just ended
        return 0
    return max([own, *map(_peak_megabytes, children)])


async def drain_beside_pinned(dsn: str, jobs: int, pinned_per_job: int) -> Figures:
    """The pinned rows are of the type that is drained, and have been due for longer."""
    async with opened(RunnerQ(), dsn) as db:
        await db.execute(PIN, jobs * pinned_per_job)
        await db.execute(SQL["vacuum"])
    return await drain(dsn, RunnerQ(), jobs)
