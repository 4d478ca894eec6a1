"""Where a task or a thread is now. Frames come outermost first."""

import asyncio
import gc
import sys
import threading
import traceback
from collections.abc import Iterator
from contextvars import Context
from itertools import pairwise
from types import AsyncGeneratorType, FrameType, FunctionType, MethodType
from typing import Any

_EXECUTORS = ("concurrent.futures.thread", "runnerq.runtime.threads")
# These show what they stand for only to the garbage collector.
_WRAPPERS = (
    "async_generator_asend",
    "async_generator_athrow",
    "anext_awaitable",
    "coroutine_wrapper",
)


def of_task(task: asyncio.Task[Any]) -> list[FrameType]:
    """The whole chain of awaits, of which `Task.get_stack` gives only the first."""
    return [_part(each, "frame") for each in _chain(task)]


def entered_by(task: asyncio.Task[Any]) -> Iterator[object]:
    """The managers of the `async with` blocks that a task is in or at, and their attributes."""
    for each in _chain(task):
        yield from _entered(each)


def of_thread(name: str) -> list[FrameType]:
    """Of the latest thread with this name, or none if there is no such thread."""
    innermost = sys._current_frames()
    for thread in reversed(threading.enumerate()):
        if thread.name == name and (top := innermost.get(thread.ident or 0)):
            return [frame for frame, _line in traceback.walk_stack(top)][::-1]
    return []


def of_calls_to_thread() -> Iterator[tuple[Context, list[FrameType]]]:
    """Of each `asyncio.to_thread` that is running, with the context of its caller."""
    for top in sys._current_frames().values():
        frames = [frame for frame, _line in traceback.walk_stack(top)][::-1]
        for depth, frame in enumerate(frames):
            if frame.f_globals.get("__name__") in _EXECUTORS:
                call = frame.f_locals.get("fn") or getattr(frame.f_locals.get("self"), "fn", None)
                context = getattr(getattr(call, "func", None), "__self__", None)
                if isinstance(context, Context):
                    yield context, frames[depth:]
                    break


def _chain(task: asyncio.Task[Any]) -> Iterator[object]:
    awaiting: object = task.get_coro()
    while True:
        while type(awaiting).__name__ in _WRAPPERS:
            awaiting = next(iter(gc.get_referents(awaiting)), None)
        if not _part(awaiting, "frame"):
            return
        yield awaiting
        awaiting = _part(awaiting, "await") or _part(awaiting, "yieldfrom")


def _part(suspended: object, name: str) -> Any:
    """Of a coroutine, a generator or an async generator."""
    parts = (getattr(suspended, f"{kind}_{name}", None) for kind in ("cr", "gi", "ag"))
    return next((part for part in parts if part is not None), None)


def _entered(suspended: object) -> Iterator[object]:
    """A block keeps its `__aexit__` on the stack: bound, or from Python 3.14 before its owner."""
    for each, following in pairwise([*gc.get_referents(suspended), None]):
        if isinstance(each, MethodType | FunctionType) and each.__name__ == "__aexit__":
            yield (manager := getattr(each, "__self__", following))
            for attribute in getattr(manager, "__dict__", {}).values():
                yield attribute
                if isinstance(attribute, AsyncGeneratorType):
                    yield from _entered(attribute)
