"""What only a program's owner may do: take its signals, set up its loop, and end it."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from runnerq.activities.handles import current_run
from runnerq.runtime import forks
from runnerq.runtime.threads import ThreadsByOwner


@contextlib.contextmanager
def on_stop_signals(handle: Callable[[], None]) -> Iterator[None]:
    """Not the loop's own signal handlers: those never run while a handler blocks the loop."""
    before = {
        number: signal.signal(number, lambda *_: handle())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    released = threading.Event()
    forks.shield_until(released.is_set)
    try:
        yield
    finally:
        released.set()
        for number, handler in before.items():
            signal.signal(number, handler)


def cancelled_by_signals() -> contextlib.AbstractContextManager[None]:
    """Cancel the current task at the first signal only, so that its clean-up is left to finish."""
    task = asyncio.current_task()
    assert task is not None
    loop, signalled = task.get_loop(), False

    def cancel() -> None:
        nonlocal signalled
        if not signalled:
            signalled = True
            loop.call_soon_threadsafe(task.cancel)

    return on_stop_signals(cancel)


def exit_within(seconds: float, code: int, reason: str) -> None:
    """End the process then, if a thread or a blocked loop has kept it from ending by itself."""

    def end() -> None:
        # Straight to the file, since what is stuck may hold the lock of a log handler.
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{reason}\n".encode())
        os._exit(code)

    timer = threading.Timer(seconds, end)
    timer.daemon = True
    timer.start()


def new_loop() -> asyncio.AbstractEventLoop:
    """Uvloop's if that is installed. No handler can exit the process, or use up its threads."""
    try:
        import uvloop
    except ImportError:
        loop = asyncio.new_event_loop()
    else:
        loop = uvloop.new_event_loop()
    loop.set_task_factory(_make_task)
    loop.set_default_executor(ThreadsByOwner(current_run.get))
    return loop


def _make_task(loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> asyncio.Task[Any]:
    if options.get("eager_start") is None:  # some loops pass it to a Task that does not know it
        options.pop("eager_start", None)
    if current_run.get() is None or not asyncio.iscoroutine(work):
        return asyncio.Task(work, loop=loop, **options)
    task = asyncio.Task(_contained(work), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # it may be cancelled before it begins
    return task


async def _contained(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"a task that the handler created raised {error!r}") from error
