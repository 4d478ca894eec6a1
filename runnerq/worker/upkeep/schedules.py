"""Firing the ticks of schedules. Workers take different ones, a batch at a time."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from runnerq.activities.ticks import activities_for
from runnerq.data.records import ScheduleRecord
from runnerq.errors import RunnerQError, StorageBusyError
from runnerq.events import TicksSkipped
from runnerq.rules.ticks import ON_TIME, due_ticks, ticks_before
from runnerq.runtime.tasks import Bell
from runnerq.storage.batching import MAX_BATCH_BYTES, MAX_BATCH_ITEMS
from runnerq.storage.messages import Firing, NewActivity, Timetable
from runnerq.worker.executor import Executor

SCHEDULES_PER_LOOK = 100
# If the worker that took a schedule dies or freezes, another still fires the tick on time.
LEASE = ON_TIME.total_seconds() / 2
# Seconds for which a worker leaves to others the schedules that it could not fire.
SHUN_FOR = 5.0


class Plan(NamedTuple):
    """A firing, and how many missed ticks it passes over."""

    firing: Firing
    skipped: int


async def fire_schedules(executor: Executor) -> None:
    """Sleep until the next tick of any schedule, and fire what no other worker has taken."""
    bell, scheduler = Bell(), Scheduler(executor)

    def changed(names: Collection[str] | None) -> None:
        scheduler.forgive(names)
        bell.ring()

    unwatch = executor.storage.watch("schedules", changed)
    try:
        while True:
            pause = executor.settings.poll_interval
            with executor.reporting("schedules"):
                pause = min(pause, await scheduler.look())
            await bell.wait(pause)
    finally:
        unwatch()


class Scheduler:
    """A schedule that cannot fire here, say in a zone unknown to this host, stops no other."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._shunned: set[str] = set()
        self._shunned_until = 0.0

    def forgive(self, names: Collection[str] | None) -> None:
        self._shunned = set() if names is None else self._shunned.difference(names)

    async def look(self) -> float:
        """Fire one batch. Returns the seconds until it is worth looking again."""
        if time.monotonic() >= self._shunned_until:
            self.forgive(None)
        due, next_look = await self._executor.storage.take_schedules(
            SCHEDULES_PER_LOOK, LEASE, self._shunned
        )
        if due:
            await self._fire_in_batches(due)
        return min(
            math.inf if next_look is None else next_look,
            self._shunned_until - time.monotonic() if self._shunned else math.inf,
        )

    async def _fire_in_batches(self, due: Timetable) -> None:
        batch: list[Plan] = []
        count = size = 0
        for schedule, template in due.entries:
            try:
                plan = _plan(schedule, template, due.now)
            except Exception as error:  # the row's fault, or this host's: nothing was written
                self._shun(schedule, error)
                continue
            batch.append(plan)
            count += len(plan.firing.activities)
            size += len(plan.firing.activities) * len(template.input)
            if count >= MAX_BATCH_ITEMS or size >= MAX_BATCH_BYTES:
                await self._fire(batch)
                batch, count, size = [], 0, 0
            elif plan.skipped:
                await asyncio.sleep(0)  # counting them can take milliseconds
        if batch:
            await self._fire(batch)

    async def _fire(self, plans: Sequence[Plan]) -> None:
        executor, firings = self._executor, [plan.firing for plan in plans]
        try:
            fired = await executor.deliver(
                "schedules", lambda write: executor.storage.fire_schedules(write, firings)
            )
        except StorageBusyError:
            raise
        except RunnerQError as error:
            if len(plans) == 1:
                self._shun(firings[0].schedule, error)
            else:
                await self._fire(plans[: len(plans) // 2])
                await self._fire(plans[len(plans) // 2 :])
            return
        executor.bus.publish_all(fired.events)
        submitted = {event.activity_id for event in fired.events}
        for (schedule, _, activities), missed in plans:
            skipped = missed + sum(new.id not in submitted for new in activities)
            if skipped and schedule.name in fired.advanced:
                executor.bus.publish(
                    TicksSkipped(
                        executor_id=executor.id,
                        queue=executor.storage.queue,
                        schedule=schedule.name,
                        activity_type=schedule.activity_type,
                        count=skipped,
                    )
                )

    def _shun(self, schedule: ScheduleRecord, error: Exception) -> None:
        self._shunned.add(schedule.name)
        self._shunned_until = time.monotonic() + SHUN_FOR
        error.add_note(f"while firing the schedule {schedule.name!r}")
        self._executor.report("schedules", error)


def _plan(schedule: ScheduleRecord, template: NewActivity, now: datetime) -> Plan:
    ticks, next_at = due_ticks(schedule, now)
    fitting = MAX_BATCH_BYTES // len(template.input) + 1
    if len(ticks) > fitting:  # a long catch-up with a large input takes several writes
        ticks, next_at = ticks[:fitting], ticks[fitting]
    return Plan(
        Firing(schedule, next_at, activities_for(schedule, template, ticks)),
        ticks_before(schedule, ticks[0] if ticks else next_at),
    )
