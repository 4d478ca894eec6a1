"""Whether a failure is worth another attempt, and how long to wait for it."""

import math
from datetime import timedelta

from runnerq.errors import NonRetryableError, RetryableError
from runnerq.rules.checks import MAX_SECONDS

JITTER = 0.1


def is_final(error: BaseException) -> bool:
    """A group, as a `TaskGroup` raises, is final only if all of its members are."""
    if isinstance(error, BaseExceptionGroup):
        return all(is_final(member) for member in error.exceptions)
    return isinstance(error, NonRetryableError)


def backoff(attempt: int, first: float, cap: float, chance: float) -> float:
    """The wait after `attempt` fails. `chance`, from 0 to 1, picks the jitter."""
    doubled = first * 2.0 ** min(attempt - 1, 200)
    return min(doubled, cap) * (1 + JITTER * (2 * chance - 1))


def chosen_wait(error: BaseException) -> float | None:
    """The wait that a `RetryableError` asks for. It often comes from a peer, so it is clamped."""
    if isinstance(error, BaseExceptionGroup):
        waits = map(chosen_wait, error.exceptions)
        return max((wait for wait in waits if wait is not None), default=None)
    try:
        asked = error.retry_after if isinstance(error, RetryableError) else None
        if asked is None:
            return None
        # Text too, as a Retry-After header gives it.
        seconds = asked.total_seconds() if isinstance(asked, timedelta) else float(asked)
    except Exception:  # it may be a property
        return None
    return None if math.isnan(seconds) else min(max(seconds, 0.0), MAX_SECONDS)
