"""When a cron expression fires, in a time zone and through its clock changes."""

from __future__ import annotations

import re
import sys
import warnings
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from runnerq.errors import ConfigurationError
from runnerq.rules.cron_steps import misleading_steps

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SECOND = timedelta(seconds=1)
# The rarest date, 29 February on a given weekday, comes at least once in 40 years.
_HORIZON_YEARS = 50
# Late enough for each zone to be on its standing rules, so that validation needs no clock.
_TRIAL_MOMENT = datetime(2040, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Cron:
    """A cron expression, read on the clocks of an IANA time zone.

    It has five fields, or six with seconds first, or is a macro such as `@daily`. Names are in any
    case and Sunday is 0 or 7. A day matches if either day field does, unless one of them starts
    with `*`: then both must.

    If the hour field starts with `*`, the schedule follows elapsed time through a clock change: it
    fires whenever the clock shows a matching time. Otherwise skipped times fire once, at the end of
    the gap, and repeated times fire in the first pass only.

    A step that does not give the period it seems to, such as `*/120`, is a `UserWarning`.
    """

    expression: str
    timezone: str = "UTC"
    _fields: str = field(init=False, repr=False, compare=False)
    _zone: ZoneInfo = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fields", _parse(self.expression))
        object.__setattr__(self, "_zone", _find_zone(self.timezone))
        object.__setattr__(self, "timezone", self._zone.key)
        self.next_after(_TRIAL_MOMENT)
        # RunnerQ reads stored expressions again and again, where nobody could mend them.
        if not sys._getframe(2).f_globals.get("__name__", "").startswith("runnerq."):
            for remark in remarks_on(self.expression):
                warnings.warn(remark, stacklevel=3)

    def next_after(self, moment: datetime) -> datetime:
        """Return the first tick strictly after `moment`, in UTC."""
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise ConfigurationError(
                f"next_after needs a datetime with a time zone, not {moment!r}. "
                "Use datetime.now(UTC), for example."
            )
        moment = moment.astimezone(UTC)
        # A clock about to go back will show earlier times again, so start from the lower reading.
        offset = moment.astimezone(self._zone).replace(fold=1).utcoffset() or timedelta()
        start = moment.replace(tzinfo=None) + offset

        upcoming: list[datetime] = []
        # cronsim gets naive times only: its own handling of zones loses and doubles ticks.
        for reading in CronSim(self._fields, start):
            if reading.year > start.year + _HORIZON_YEARS:
                break
            ticks = self._ticks_at(reading)
            upcoming += [tick for tick in ticks if tick > moment]
            if ticks and ticks[0] > moment:  # no later reading can come before this one
                return min(upcoming)
        raise ConfigurationError(
            f"The cron expression {self.expression!r} never fires in {self.timezone}. "
            "Check that its day, month and time exist together."
        )

    def _ticks_at(self, reading: datetime) -> list[datetime]:
        """Return the moments, in order, at which a matching clock reading fires."""
        by_old_offset, by_new_offset = (
            reading.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)
        )
        if by_old_offset == by_new_offset:
            return [by_old_offset]
        follows_elapsed_time = self._fields.split()[-4].startswith("*")
        if by_old_offset < by_new_offset:  # the clock shows this reading twice
            return [by_old_offset, by_new_offset] if follows_elapsed_time else [by_old_offset]
        return [] if follows_elapsed_time else [self._clock_change(by_new_offset, by_old_offset)]

    def _clock_change(self, before: datetime, after: datetime) -> datetime:
        """Return the moment between these two at which the zone's offset changes."""
        new_offset = after.astimezone(self._zone).utcoffset()

        def has_changed(seconds: int) -> bool:
            return (before + seconds * _SECOND).astimezone(self._zone).utcoffset() == new_offset

        seconds = bisect_left(range((after - before) // _SECOND), True, key=has_changed)
        return before + seconds * _SECOND


def remarks_on(expression: str) -> list[str]:
    """The real period of each step that seems to give another. None if it cannot be read."""
    try:
        fields = _parse(expression)
    except ConfigurationError:
        return []
    return [f"In the cron expression {expression!r}, {step}." for step in misleading_steps(fields)]


def _parse(expression: str) -> str:
    """Check an expression and return its fields as cronsim takes them."""
    if not isinstance(expression, str):
        raise ConfigurationError(f"A cron expression is a string, not {expression!r}.")
    fields = expression.strip().lower()
    fields = _MACROS.get(fields, fields)
    # In a range such as sat-sun, Sunday is the week's last day.
    fields = re.sub(r"(?<!sun)(?<!0)-sun\b", "-7", fields)
    try:
        CronSim(fields, _TRIAL_MOMENT)
    except (CronSimError, ValueError) as error:
        raise ConfigurationError(
            f"The cron expression {expression!r} cannot be used: {str(error).lower()}. Write "
            f"'[second] minute hour day-of-month month day-of-week' or one of {', '.join(_MACROS)}."
        ) from None
    return fields


def _find_zone(name: str) -> ZoneInfo:
    if isinstance(name, str):
        try:
            return ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            for known in available_timezones():
                if known.lower() == name.strip().lower():
                    return ZoneInfo(known)
    raise ConfigurationError(
        f"{name!r} is not the name of a time zone. Use an IANA name such as 'Europe/Paris'."
    )
