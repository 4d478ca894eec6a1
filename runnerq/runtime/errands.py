"""A blocked thread that does errands for the coroutine that it is waiting for."""

import asyncio
import concurrent.futures
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

Value = TypeVar("Value")
# The exception comes back as a value, because a future cannot hold a StopIteration.
Outcome: TypeAlias = tuple[Any, BaseException | None]


class Errands:
    """The thread calls `wait_for`. It does each errand in turn, even if the sender is cancelled."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._over = False

    def wait_for(self, future: concurrent.futures.Future[Value]) -> Value:
        future.add_done_callback(self._end)
        while errand := self._queue.get():
            errand()
        return future.result()

    def post(self, errand: Callable[[], None]) -> None:
        with self._lock:
            if self._over:
                raise asyncio.CancelledError  # the thread has gone on, and would never do it
            self._queue.put(errand)

    async def run(self, function: Callable[[], Value]) -> Value:
        """Call a function in the thread, and in the thread's own context."""
        ended: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()

        def errand() -> None:
            try:
                hand_back(ended, (function(), None))
            except (KeyboardInterrupt, SystemExit):  # these are the thread's, and would end a loop
                hand_back(ended, (None, asyncio.CancelledError()))
                raise
            except BaseException as error:
                hand_back(ended, (None, error))

        self.post(errand)
        value: Value = value_of(await ended)
        return value

    def _end(self, _future: object) -> None:
        with self._lock:
            self._over = True
            self._queue.put(None)


class Lent(NamedTuple):
    """A blocking connection, which only the thread that lent it may touch."""

    connection: Any
    owner: Errands


def hand_back(ended: asyncio.Future[Outcome], outcome: Outcome) -> None:
    """From another thread."""
    with contextlib.suppress(RuntimeError):  # the loop has closed
        ended.get_loop().call_soon_threadsafe(_finish, ended, outcome)


def value_of(outcome: Outcome) -> Any:
    value, failure = outcome
    if failure is not None:
        raise failure
    return value


def _finish(ended: asyncio.Future[Outcome], outcome: Outcome) -> None:
    if not ended.done():
        ended.set_result(outcome)
