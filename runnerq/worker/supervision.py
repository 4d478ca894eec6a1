"""The one watch over a worker's own loops. A worker that has lost one must not limp on.

An outage is not a death: storage says so with a `RunnerQError`, and the loop tries again. Any other
exception is a bug, after which nobody knows what was written.
"""

import asyncio
import functools
from collections.abc import Callable
from typing import ParamSpec

from runnerq.events import WorkerFailed
from runnerq.observing.bus import Bus
from runnerq.runtime.tasks import Tasks

Arguments = ParamSpec("Arguments")

# A program that exits cancels every task. Its event loop closes before this has passed.
EXIT_TAKES = 0.1


class Supervisor:
    """Reports each death. `on_death` is set once the worker serves, and stops it."""

    def __init__(self, bus: Bus, executor_id: str, queue: str) -> None:
        self.error: BaseException | None = None
        self.on_death: Callable[[], None] = lambda: None
        self._bus = bus
        self._executor_id = executor_id
        self._queue = queue

    def tasks(self, operation: str) -> Tasks:
        """A set of tasks, none of which may raise or be cancelled from outside."""
        return Tasks(on_death=functools.partial(self._task_died, operation))

    def guarded(
        self, operation: str, callback: Callable[Arguments, None]
    ) -> Callable[Arguments, None]:
        """For callbacks of the event loop, which would only log what they raise."""

        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
            try:
                callback(*arguments, **keywords)
            except Exception as error:
                self.died(operation, error)

        return call

    def died(self, operation: str, error: BaseException) -> None:
        if error is self.error:  # it was reported where it arose, and has gone on to end its task
            return
        if self.error is None:
            self.error = error
        self._bus.publish_error(
            WorkerFailed(
                executor_id=self._executor_id, queue=self._queue, operation=operation, error=error
            )
        )
        self.on_death()

    def _task_died(self, operation: str, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            asyncio.get_running_loop().call_later(EXIT_TAKES, self.died, operation, error)
        else:
            self.died(operation, error)
