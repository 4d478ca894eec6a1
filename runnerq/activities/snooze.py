"""Putting an activity off from inside its handler."""

from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.runtime.unwinding import Unwinding


class Snooze(Unwinding):
    """Raise this to run the activity again after `duration`, with no attempt spent.

    It passes through `except Exception`. Recorded steps stay, as they do for a retry.
    """

    def __init__(self, duration: Duration) -> None:
        self.seconds = checks.time_left("a snooze's duration", duration)
        super().__init__(self.seconds)
