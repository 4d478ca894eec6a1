"""What becomes of an attempt that did not return: a retry, a failure or a dead letter."""

import json
import random
from dataclasses import replace

from runnerq import events as ev
from runnerq.data.failures import Failure
from runnerq.data.records import FailureCause
from runnerq.rules import retry
from runnerq.storage.messages import Claim, Ending

RELEASE = Ending(ev.ActivityReleased, delay=0)


def raised(claim: Claim, error: BaseException) -> Ending:
    """Asking about an exception runs its author's code. If that raises, it is a plain failure."""
    try:
        failure = Failure.from_exception(error)
    except BaseException:
        failure = Failure("Exception", "the handler raised something that cannot be described")
    try:
        if retry.is_final(error):
            return _failed(claim, failure, "error")
        return spent(claim, failure, delay=retry.chosen_wait(error))
    except BaseException:
        return spent(claim, failure)


def timed_out(claim: Claim, failure: Failure, remark: str = "") -> Ending:
    """`failure` is kept for its traceback, which shows where the handler was stuck."""
    message = f"the handler ran past its timeout of {claim.timeout:g} s{remark}"
    return spent(claim, replace(failure, type="TimeoutError", message=message), "timeout")


def spent(
    claim: Claim, failure: Failure, cause: FailureCause = "error", delay: float | None = None
) -> Ending:
    """A retry after `delay`, or else after the usual backoff; or a dead letter."""
    failed, attempt = _failed(claim, failure, cause), claim.started.attempt
    if claim.max_attempts is not None and attempt >= claim.max_attempts:
        return failed._replace(event=ev.ActivityDeadLetter)
    return failed._replace(
        event=ev.ActivityRetrying, delay=backoff(claim) if delay is None else delay
    )


def backoff(claim: Claim) -> float:
    attempt = claim.started.attempt
    return retry.backoff(attempt, claim.retry_delay, claim.max_retry_delay, random.random())


def _failed(claim: Claim, failure: Failure, cause: FailureCause) -> Ending:
    return Ending(ev.ActivityFailed, None, failure, cause, json.loads(claim.metadata))
