"""Work that any worker does for the whole queue: reaping, retention and schedules."""

import asyncio
import random
from collections.abc import Set
from datetime import datetime

from runnerq.activities.ticks import activities_for
from runnerq.data.records import ScheduleRecord
from runnerq.errors import RunnerQError
from runnerq.events import RetentionSwept
from runnerq.rules.ticks import due_ticks
from runnerq.runtime.tasks import Bell
from runnerq.storage.batching import MAX_BATCH_BYTES
from runnerq.storage.messages import Beat, NewActivity, Write
from runnerq.worker.executor import Executor
from runnerq.worker.heartbeats import is_renewed
from runnerq.worker.run import Run
from runnerq.worker.settings import Retention

SCHEDULES_PER_LOOK = 20
# Seconds by which every worker has tried again after an outage.
RECONNECTED_WITHIN = 2.0


async def reap(executor: Executor, runs: Set[Run]) -> None:
    """Take back the activities of workers that have died."""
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


async def sweep(executor: Executor, retention: Retention) -> None:
    """Delete what has outlived its retention, one bounded batch after another."""
    ages = (retention.completed or None, retention.failed or None, retention.events or None)
    while any(ages):
        with executor.reporting("retention"):
            swept = await executor.storage.sweep(*ages, retention.batch_size)
            if any(swept):
                executor.bus.publish(
                    RetentionSwept(
                        executor_id=executor.id, queue=executor.storage.queue, **swept._asdict()
                    )
                )
            if max(swept) >= min(retention.batch_size, 10_000):
                continue
        await asyncio.sleep(retention.interval * random.uniform(0.9, 1))


async def fire_schedules(executor: Executor) -> None:
    """Sleep until the next tick of any schedule, and race the other workers to fire it."""
    bell = Bell()
    unwatch = executor.storage.watch("schedules", lambda _names: bell.ring())
    try:
        while True:
            pause = executor.settings.poll_interval
            with executor.reporting("schedules"):
                pause = min(pause, await _fire_due(executor))
            await bell.wait(pause)
    finally:
        unwatch()


async def _fire_due(executor: Executor, most: int = SCHEDULES_PER_LOOK) -> float:
    """Returns the seconds until it is worth looking again."""
    now, entries = await executor.storage.load_schedules(most=most)
    pause = float("inf")
    for schedule, template in entries:
        if schedule.next_at > now:
            return min(pause, (schedule.next_at - now).total_seconds())
        try:
            await _fire(executor, schedule, template, now)
        except Exception as error:
            # A schedule that cannot fire here, say in a zone unknown to this host, stops no other.
            executor.report("schedules", error)
        else:
            pause = 0
    if pause and len(entries) == most:  # none of these could fire: look at those behind them
        return await _fire_due(executor, most * 2)
    return pause


async def _fire(
    executor: Executor, schedule: ScheduleRecord, template: NewActivity, now: datetime
) -> None:
    ticks, next_at = due_ticks(schedule, now)
    fitting = MAX_BATCH_BYTES // len(template.input) + 1
    if len(ticks) > fitting:  # a long catch-up with a large input takes several writes
        ticks, next_at = ticks[:fitting], ticks[fitting]
    activities = activities_for(schedule, template, ticks)
    events = await executor.deliver(
        "schedules",
        lambda write: executor.storage.fire_schedule(write, schedule, next_at, activities),
    )
    executor.bus.publish_all(events)
