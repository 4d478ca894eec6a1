"""A blocked thread that does errands for the coroutine that it is waiting for."""

import asyncio
import concurrent.futures
import contextlib
import queue
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")


class Errands:
    """The thread calls `wait_for`, and the coroutine awaits `run`."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def wait_for(self, future: concurrent.futures.Future[Value]) -> Value:
        future.add_done_callback(lambda _: self._queue.put(None))
        while errand := self._queue.get():
            errand()
        return future.result()

    async def run(self, function: Callable[..., Value], *arguments: Any) -> Value:
        # The exception comes back as a value, because a future cannot hold a StopIteration.
        ended = concurrent.futures.Future[tuple[Any, BaseException | None]]()

        def errand() -> None:
            if not ended.set_running_or_notify_cancel():
                return
            outcome: tuple[Any, BaseException | None]
            try:
                outcome = function(*arguments), None
            except BaseException as error:
                outcome = None, error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                ended.set_result(outcome)
            if isinstance(outcome[1], KeyboardInterrupt | SystemExit):
                raise outcome[1]

        self._queue.put(errand)
        value: Value
        value, failure = await asyncio.wrap_future(ended)
        if isinstance(failure, KeyboardInterrupt | SystemExit):  # these would end the loop
            raise asyncio.CancelledError
        if failure is not None:
            raise failure
        return value


class Lent(NamedTuple):
    """A blocking connection, which only the thread that lent it may touch."""

    connection: Any
    owner: Errands
