"""When a run may park: some wait has outlasted its grace, and nothing else is under way."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from runnerq.runtime.tasks import Bell
from runnerq.worker.abort import AbortSignal

Value = TypeVar("Value")

# A value takes a few passes of the loop to cross each gather or task group. Time alone would not
# allow for that, because a stalled process sees every timer expire at once.
SETTLING_PASSES = 32
SETTLING_SECONDS = 0.01


class Gate:
    """Counts a run's work in flight, so that no branch is cut off by another's long wait.

    What a branch does between two durable calls cannot be seen from here. So a run with branches
    parks only when no step or wait has begun or ended for a whole grace.
    """

    def __init__(
        self, signal: AbortSignal, grace: Callable[[], float], on_park: Callable[[], None]
    ) -> None:
        self.parked_on: tuple[str, ...] = ()
        self.working = 0
        self._signal = signal
        self._grace = grace
        self._on_park = on_park
        self._patient = 0
        self._idle: Counter[str] = Counter()
        self._branches: set[asyncio.Task[Any]] = set()
        self._stirred_at = 0.0
        self._closed = False
        self._settling: asyncio.Task[None] | None = None
        self._quiet = Bell()

    @property
    def about_to_park(self) -> bool:
        return self._settling is not None and self._calm_in() <= 0

    def add_branch(self, task: asyncio.Task[Any]) -> None:
        """Note a task, other than the handler's own, that makes durable calls."""
        if task not in self._branches:
            self._branches.add(task)
            task.add_done_callback(self._branch_ended)

    def stir(self) -> None:
        """A step or a wait has begun or ended."""
        self._stirred_at = time.monotonic()
        self._review()

    def enter(self) -> None:
        """Count a step, or a write, as under way."""
        self.working += 1
        self._review()

    def leave(self) -> None:
        self.working -= 1
        if not self.working:
            self._quiet.ring()
            self._review()

    def seen_through(self, work: asyncio.Future[Value]) -> asyncio.Future[Value]:
        """Work that goes on, and counts as under way, even if its caller is cancelled."""
        self.enter()
        work.add_done_callback(self._work_ended)
        return asyncio.shield(work)

    @contextmanager
    def patient(self) -> Iterator[None]:
        """A wait that is still within its grace, or is being tried."""
        self._patient += 1
        self._review()
        try:
            yield
        finally:
            self._patient -= 1

    @contextmanager
    def idle(self, name: str) -> Iterator[None]:
        """A wait that is ready to park."""
        self._idle[name] += 1
        self._review()
        try:
            yield
        finally:
            self._idle[name] -= 1
            if not self._idle[name]:
                del self._idle[name]

    def close(self) -> None:
        self._closed = True
        self._review()

    async def quiet(self) -> None:
        while self.working:
            await self._quiet.wait(None)

    def _work_ended(self, work: asyncio.Future[Any]) -> None:
        _excuse(work)
        self.leave()

    def _branch_ended(self, task: asyncio.Task[Any]) -> None:
        self._branches.remove(task)
        if self.parked_on or self._closed:
            _excuse(task)

    def _review(self) -> None:
        if self._settling:
            self._settling.cancel()
            self._settling = None
        if not self._idle or self.working or self._patient or self.parked_on or self._closed:
            return
        if self._branches:
            self._settling = asyncio.create_task(self._settle())
        else:
            self._park()

    def _calm_in(self) -> float:
        return self._stirred_at + max(self._grace(), SETTLING_SECONDS) - time.monotonic()

    async def _settle(self) -> None:
        await asyncio.sleep(self._calm_in())
        for _ in range(SETTLING_PASSES):
            await asyncio.sleep(0)
        self._settling = None
        self._park()

    def _park(self) -> None:
        # A park would hide the abort: a run that timed out would wait instead of being retried.
        if not self._signal.aborted:
            self.parked_on = tuple(self._idle)
            self._on_park()


def _excuse(ended: asyncio.Future[Any]) -> None:
    """Nobody may be left to await it, and asyncio would log its exception as an oversight."""
    if not ended.cancelled():
        ended.exception()
