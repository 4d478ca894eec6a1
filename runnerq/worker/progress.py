"""Storing what handlers pass to `ctx.progress`, soon but in batches."""

import asyncio
from collections.abc import Set

from runnerq.worker.executor import Executor
from runnerq.worker.heartbeats import beat, is_renewed
from runnerq.worker.run import Run

# Runs that end sooner than this store their progress with their outcome.
GAP = 0.3


async def report_progress(executor: Executor, runs: Set[Run]) -> None:
    while True:
        await executor.progressed.wait(None)
        await asyncio.sleep(GAP)
        moved = [run for run in runs if run.progress is not run.stored_progress and is_renewed(run)]
        await beat(executor, moved)
        if any(run.progress is not run.stored_progress for run in moved):
            executor.progressed.ring()
