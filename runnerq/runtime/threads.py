"""Running a plain function in a thread of its own."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from typing import Any

from runnerq.runtime.forks import ChildrenEndHere


async def in_thread(function: Callable[..., Any], *arguments: Any, name: str) -> Any:
    """Call a function in a daemon thread, so that one that never returns cannot block exit."""
    loop = asyncio.get_running_loop()
    # The exception comes back as a value, because a future cannot hold a StopIteration.
    ended: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def finish(value: Any, error: BaseException | None) -> None:
        if not ended.done():
            ended.set_result((value, error))

    def work() -> None:
        value = failure = None
        try:
            with ChildrenEndHere():
                value = context.run(function, *arguments)
        except BaseException as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(finish, value, failure)

    threading.Thread(target=work, name=name, daemon=True).start()
    value, failure = await ended
    if failure is not None:
        raise failure
    return value
