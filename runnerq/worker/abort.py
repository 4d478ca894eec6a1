"""How a handler learns that it should stop."""

import asyncio
import threading

from runnerq.data.records import AbortReason
from runnerq.errors import RunAbortedError
from runnerq.rules import checks
from runnerq.rules.checks import Duration

_creating = threading.Lock()


class AbortSignal:
    """`ctx.signal`. It aborts once, on a timeout, a lost claim, a shutdown or a cancel."""

    __slots__ = ("_for_tasks", "_for_threads", "_reason")

    def __init__(self) -> None:
        self._reason: AbortReason | None = None
        # Most runs never wait on their signal, so these are made on demand.
        self._for_tasks: asyncio.Event | None = None
        self._for_threads: threading.Event | None = None

    @property
    def aborted(self) -> bool:
        return self._reason is not None

    @property
    def reason(self) -> AbortReason | None:
        return self._reason

    def raise_if_aborted(self) -> None:
        if self._reason is not None:
            raise RunAbortedError(self._reason)

    async def wait(self) -> AbortReason:
        """Wait until it aborts, and return the reason."""
        while self._reason is None:
            self._for_tasks = self._for_tasks or asyncio.Event()
            await self._for_tasks.wait()
        return self._reason

    def wait_blocking(self, timeout: Duration | None = None) -> bool:
        """For threads: sleep until it aborts or `timeout` passes, and return whether it aborted."""
        seconds = None if timeout is None else checks.seconds("timeout", timeout)
        with _creating:
            event = self._for_threads = self._for_threads or threading.Event()
        return self.aborted or event.wait(seconds)

    def _abort(self, reason: AbortReason) -> None:
        self._reason = reason
        for event in (self._for_tasks, self._for_threads):
            if event is not None:
                event.set()
