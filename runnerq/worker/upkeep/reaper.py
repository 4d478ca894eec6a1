"""Taking back the activities of workers that have died."""

import asyncio
from collections.abc import Set

from runnerq.errors import RunnerQError
from runnerq.storage.messages import Beat, Write
from runnerq.worker.executor import Executor
from runnerq.worker.heartbeats import is_renewed
from runnerq.worker.run import Run

# Seconds by which every worker has tried again after an outage.
RECONNECTED_WITHIN = 2.0


async def reap(executor: Executor, runs: Set[Run]) -> None:
    settings = executor.settings
    recovering = False
    while True:
        spared = [Beat(run.id, run.claim.token) for run in runs if is_renewed(run)]
        most = 0 if recovering else settings.reaper_batch_size
        try:
            events = await executor.storage.reap(Write(executor.id), most, spared)
        except RunnerQError as error:
            executor.report("reap", error)
            recovering = True
            await asyncio.sleep(settings.reaper_interval)
            continue
        executor.bus.publish_all(events)
        if recovering:
            # What stopped the reaper may have stopped everyone's heartbeats. Let them resume.
            recovering = False
            await asyncio.sleep(settings.heartbeat + RECONNECTED_WITHIN)
        elif len(events) < most:
            await asyncio.sleep(settings.reaper_interval)
