"""Small tools for background work on an event loop."""

import asyncio
import contextvars
import random
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

Reply = TypeVar("Reply")

# A value takes a few passes of the loop to cross each gather or task group. Time alone would not
# allow for that, because a stalled process sees every timer expire at once.
SETTLING_PASSES = 32


async def settle() -> None:
    """Let every task that is ready run on until it waits for something outside the process."""
    for _ in range(SETTLING_PASSES):
        await asyncio.sleep(0)


def pauses() -> Iterator[float]:
    """Waits between tries, jittered so that a fleet does not come back in step."""
    pause = 0.02
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, 1.0)


class Tasks:
    """Background tasks, held strongly and started in a context that belongs to no caller.

    `on_death` hears of each that raises, or that is cancelled other than by `cancel()`.
    """

    def __init__(self, on_death: Callable[[BaseException], None] | None = None) -> None:
        self.running: set[asyncio.Task[Any]] = set()
        self._on_death = on_death
        self._dismissed: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Reply]) -> asyncio.Task[Reply]:
        # Not create_task, with which an eager task factory would run it before this returns.
        task = asyncio.Task(work, loop=asyncio.get_running_loop(), context=contextvars.Context())
        self.running.add(task)
        task.add_done_callback(self._ended)
        return task

    def cancel(self) -> None:
        self._dismissed |= self.running
        for task in self.running:
            task.cancel()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self.running.discard(task)
        if task in self._dismissed:
            self._dismissed.remove(task)
        elif self._on_death:
            try:
                task.result()
            except BaseException as error:
                self._on_death(error)

    async def wait(self, timeout: float) -> None:
        """Wait for them to end. It returns on time even if one ignores cancellation."""
        give_up_at = time.monotonic() + timeout
        while self.running and (left := give_up_at - time.monotonic()) > 0:
            await asyncio.wait(self.running, timeout=left)


class Bell:
    """Wakes one waiter early. A ring while nobody waits is kept for the next wait."""

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._rung = True
        self._wake()

    async def wait(self, timeout: float | None) -> bool:
        """Whether it rang before the timeout."""
        if not self._rung:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout is None else loop.call_later(max(timeout, 0), self._wake)
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer:
                    timer.cancel()
        rung, self._rung = self._rung, False
        return rung

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
