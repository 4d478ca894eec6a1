"""Renewing all of a worker's leases in one statement."""

import asyncio
import time
from collections.abc import Collection, Set

from runnerq.errors import RunnerQError
from runnerq.events import HeartbeatFailed
from runnerq.runtime.tasks import Bell
from runnerq.storage.messages import Beat
from runnerq.worker.executor import Executor
from runnerq.worker.run import Run

RETRY_SOON = 0.25
# A cancel's hint can overtake the reply to its activity's claim, so it is matched this often more.
SECOND_LOOKS = 3


def is_renewed(run: Run) -> bool:
    """One that has timed out is renewed until it ends, or until it is recorded as hung."""
    return not run.lost and (run.outcome is not None or run.signal.reason != "shutdown")


async def keep_leases(executor: Executor, runs: Set[Run]) -> None:
    """Beat every `heartbeat`, and at once if a hint says that one of the runs was cancelled."""
    bell = Bell()

    def hinted(ids: Collection[str] | None, looks_left: int = SECOND_LOOKS) -> None:
        unmatched = None if ids is None else set(ids).difference(str(run.id) for run in runs)
        if ids is None or len(unmatched or ()) < len(ids):
            bell.ring()
        if looks_left and (unmatched is None or unmatched):
            asyncio.get_running_loop().call_later(RETRY_SOON, hinted, unmatched, looks_left - 1)

    unwatch = executor.storage.watch("cancel", hinted)
    interval = pause = executor.settings.heartbeat
    try:
        while True:
            await bell.wait(pause)
            began = time.monotonic()
            all_renewed = await beat(executor, [run for run in runs if is_renewed(run)])
            pause = interval - (time.monotonic() - began)
            if not all_renewed:
                pause = min(interval, max(RETRY_SOON, interval / 10))
    finally:
        unwatch()


async def beat(executor: Executor, runs: list[Run]) -> bool:
    if not runs:
        return True
    beats = [
        Beat(run.id, run.claim.token, None if run.progress is run.stored_progress else run.progress)
        for run in runs
    ]
    sent_at = time.monotonic()
    try:
        refused, skipped = await executor.storage.heartbeat(beats, executor.settings.lease)
    except RunnerQError as error:
        executor.bus.publish_error(
            HeartbeatFailed(executor_id=executor.id, queue=executor.storage.queue, error=error)
        )
        return False
    for position, reason in refused.items():
        # A run with an outcome may have ended its own claim. The outcome's reply will tell.
        if runs[position].outcome is None:
            runs[position].lose(reason)
    if not skipped:
        for run, sent in zip(runs, beats, strict=True):
            run.leased_at = sent_at
            run.stored_progress = sent.progress or run.stored_progress
    return not skipped
