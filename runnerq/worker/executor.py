"""What all the parts of one worker share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from runnerq.events import WorkerError
from runnerq.observing.bus import Bus
from runnerq.observing.hooks import Observers
from runnerq.storage.delivery import deliver
from runnerq.storage.messages import Write
from runnerq.storage.protocol import Storage
from runnerq.worker.settings import Settings

Reply = TypeVar("Reply")


@dataclass(frozen=True, slots=True, kw_only=True)
class Executor:
    """What each part of one worker needs."""

    id: str
    storage: Storage
    settings: Settings
    bus: Bus
    observers: Observers
    deps: Any

    def report(self, operation: str, error: BaseException) -> None:
        self.bus.publish_error(
            WorkerError(
                executor_id=self.id, queue=self.storage.queue, operation=operation, error=error
            )
        )

    def deliver(
        self, operation: str, send: Callable[[Write], Awaitable[Reply]], *, alone: bool = False
    ) -> Awaitable[Reply]:
        """Send a write for as long as it takes: it is the write that is retried, not a handler."""
        return deliver(
            send, self.id, wait_if_busy=alone, on_error=lambda error: self.report(operation, error)
        )
