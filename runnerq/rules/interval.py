"""Ticks that are a fixed time apart."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from runnerq.rules import checks
from runnerq.rules.checks import Duration

SHORTEST = 0.1
_WORD = "@every "


@dataclass(frozen=True, slots=True)
class Interval:
    """They lie on a grid through `anchor`, so a late firing does not move those that follow."""

    seconds: float
    anchor: datetime

    def next_after(self, moment: datetime) -> datetime:
        step = timedelta(seconds=self.seconds)
        return self.anchor + ((moment - self.anchor) // step + 1) * step


def expression(every: Duration) -> str:
    """How an interval is stored, in the place of a cron expression."""
    seconds = checks.seconds("every", every)
    if seconds < SHORTEST:
        checks.refuse("every", f"at least {SHORTEST} s", every)
    return f"{_WORD}{seconds:.15g}s"


def seconds_in(stored: str) -> float | None:
    """None for a cron expression."""
    return float(stored[len(_WORD) : -1]) if stored.startswith(_WORD) else None
