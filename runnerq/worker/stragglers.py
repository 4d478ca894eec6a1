"""Runs that were told to stop and have not. Nothing can force them, so their harm is bounded."""

import asyncio
import logging
import traceback
from types import FrameType
from uuid import UUID

from runnerq.activities.handles import current_run
from runnerq.data.failures import MAX_TRACEBACK, Failure, storable
from runnerq.data.snapshots import MOST_RUNS_OF_ONE
from runnerq.events import RunHung
from runnerq.runtime import stacks
from runnerq.runtime.tasks import Bell
from runnerq.storage.messages import Claim, Ending, Outcome
from runnerq.worker import endings
from runnerq.worker.executor import Executor
from runnerq.worker.run import Run

logger = logging.getLogger("runnerq")


class Stragglers:
    """An aborted run has one `lease` to end, and may still return a value. Then it is hung."""

    def __init__(self, executor: Executor, changed: Bell) -> None:
        self.by_activity: dict[UUID, set[Run]] = {}
        self.writes = executor.supervisor.tasks("timeout")
        self._executor = executor
        self._changed = changed
        self._hang = executor.supervisor.guarded("timeout", self._look_at)
        self._timers: dict[Run, asyncio.TimerHandle] = {}

    def add(self, run: Run) -> None:
        if run.task is None:
            return
        self.by_activity.setdefault(run.id, set()).add(run)
        lease = self._executor.settings.lease
        self._timers[run] = asyncio.get_running_loop().call_later(lease, self._hang, run)

        def ended(_task: object) -> None:
            self.by_activity[run.id].remove(run)
            if not self.by_activity[run.id]:
                del self.by_activity[run.id]
            if run in self._timers and not _thread_left_by(run):
                self._timers.pop(run).cancel()

        run.task.add_done_callback(ended)

    def refusal(self, claim: Claim) -> Ending | None:
        """How to end a claim unrun, if its activity has its share of the slots already."""
        if len(self.by_activity.get(claim.started.activity_id, ())) < MOST_RUNS_OF_ONE:
            return None
        failure = Failure(
            "TimeoutError",
            f"{MOST_RUNS_OF_ONE} earlier runs still hang on worker {self._executor.id}, "
            "so it did not begin another",
        )
        pause = max(endings.backoff(claim), self._executor.settings.lease)
        return endings.spent(claim, failure, "timeout", pause)

    def record_timeouts(self) -> None:
        """The worker is stopping, and the reaper would put these down to its death."""
        for runs in self.by_activity.values():
            for run in runs:
                self._record_timeout(run)

    def abandon(self) -> None:
        self.writes.cancel()
        for timer in self._timers.values():
            timer.cancel()

    def _look_at(self, run: Run) -> None:
        del self._timers[run]
        _warn_of_threads_left(run)
        if run.outcome is None:
            run.hung = True
            self._executor.bus.publish(run.event(RunHung, reason=run.signal.reason))
            self._record_timeout(run)
            self._changed.ring()

    def _record_timeout(self, run: Run) -> None:
        if run.signal.reason != "timeout" or run.lost or run.outcome or not run.task:
            return
        where = _describe(stacks.of_thread(run.thread_name) or stacks.of_task(run.task))
        ending = endings.timed_out(
            run.claim,
            Failure("", "", f"Traceback (most recent call last):\n{where}"),
            ", and hangs: it did not stop when it was told to",
        )
        run.lose("claim_lost")
        outcome = Outcome(run.id, run.claim.token, run.age(), None, ending, run.progress)
        self.writes.start(self._write(outcome)).add_done_callback(lambda _: self._changed.ring())

    async def _write(self, outcome: Outcome) -> None:
        executor = self._executor
        with executor.reporting("exchange"):  # if it is refused, the lease expires instead
            reply = await executor.deliver(
                "exchange",
                lambda write: executor.storage.exchange(write, [outcome], (), 0, 0),
                alone=True,
            )
            executor.bus.publish_all(reply.events)


def _thread_left_by(run: Run) -> list[FrameType] | None:
    """Cancelling `asyncio.to_thread` ends the await, and so the run, but not the call."""
    for context, frames in stacks.of_calls_to_thread():
        if (caller := context.get(current_run)) and caller.run is run:
            return frames
    return None


def _warn_of_threads_left(run: Run) -> None:
    if frames := _thread_left_by(run):
        logger.warning(
            "%r %s was told to stop a lease ago, and its asyncio.to_thread call still holds a "
            "thread: give the call a timeout of its own. It is at:\n%s",
            run.claim.started.activity_type,
            run.id,
            _describe(frames),
        )


def _describe(frames: list[FrameType]) -> str:
    summary = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in frames)
    return storable("".join(summary.format()), MAX_TRACEBACK)
