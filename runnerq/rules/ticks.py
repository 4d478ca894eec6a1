"""Which of a schedule's ticks should fire."""

from __future__ import annotations

from datetime import datetime, timedelta
from functools import lru_cache

from runnerq.data.records import ScheduleRecord
from runnerq.rules.cron import Cron
from runnerq.rules.interval import Interval

MAX_CATCH_UP = 1000
# Ticks are counted one by one, and an outage can hold millions.
MAX_COUNTED = 1000
# A tick counts as missed once it is this late, or once the next one is due.
MISSED_AFTER = timedelta(seconds=60)
# Workers wake a little late under load, which is not downtime: up to here, no tick is missed.
ON_TIME = timedelta(seconds=2)


def times_of(schedule: ScheduleRecord) -> Cron | Interval:
    if schedule.every is not None:
        return Interval(schedule.every, schedule.next_at)
    return _cron(schedule.cron, schedule.timezone)


def due_ticks(schedule: ScheduleRecord, now: datetime) -> tuple[list[datetime], datetime]:
    """The ticks of a due schedule that should fire, and the tick that follows them."""
    times = times_of(schedule)
    first, late = schedule.next_at, now - schedule.next_at
    if schedule.catch_up == "all" or late <= ON_TIME:
        ticks = _latest_ticks(times, first, now, MAX_CATCH_UP)
    else:
        ticks = _latest_ticks(times, first, now, 1)
        if schedule.catch_up == "skip" and (ticks != [first] or late > MISSED_AFTER):
            ticks = []
    # A change of expression that races a firing can set `next_at` back to the tick just fired.
    fired = schedule.last_fired_at
    return [tick for tick in ticks if fired is None or tick > fired], times.next_after(now)


def ticks_before(schedule: ScheduleRecord, end: datetime) -> int:
    """How many ticks a schedule skips by going on from `end`."""
    first = schedule.next_at
    times = times_of(schedule)
    if schedule.last_fired_at and first <= schedule.last_fired_at:
        first = times.next_after(schedule.last_fired_at)
    return _count(times, first, end)


# Thousands of schedules that fall due together mostly share a few expressions.
@lru_cache(maxsize=1024)
def _cron(expression: str, timezone: str) -> Cron:
    return Cron(expression, timezone)


@lru_cache(maxsize=1024)
def _count(times: Cron | Interval, tick: datetime, end: datetime) -> int:
    count = 0
    while tick < end and count < MAX_COUNTED:
        tick, count = times.next_after(tick), count + 1
    return count


def _latest_ticks(
    times: Cron | Interval, first: datetime, now: datetime, most: int
) -> list[datetime]:
    """The last `most` ticks from `first` to `now`, without walking the whole of a long outage."""
    span = timedelta(seconds=most)
    while True:
        whole = now - first <= span
        tick = first if whole else times.next_after(now - span)
        ticks = []
        while tick <= now:
            ticks.append(tick)
            tick = times.next_after(tick)
        if whole or len(ticks) >= most:
            return ticks[-most:]
        span *= 2
