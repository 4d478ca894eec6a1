"""Which of a schedule's ticks should fire."""

from __future__ import annotations

from datetime import datetime, timedelta

from runnerq.data.records import ScheduleRecord
from runnerq.rules.cron import Cron

MAX_CATCH_UP = 1000
# A tick counts as missed once it is this late, or once the next one is due.
MISSED_AFTER = timedelta(seconds=60)
# Workers wake a little late under load, which is not downtime: up to here, no tick is missed.
ON_TIME = timedelta(seconds=2)


def due_ticks(schedule: ScheduleRecord, now: datetime) -> tuple[list[datetime], datetime]:
    """The ticks of a due schedule that should fire, and the tick that follows them."""
    times = Cron(schedule.cron, schedule.timezone)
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


def _latest_ticks(times: Cron, first: datetime, now: datetime, most: int) -> list[datetime]:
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
