"""How long a run's other tasks hold off its park.

The branches of `ctx.gather` and `ctx.race` are known. Of the tasks that a handler makes by itself,
only what each is awaiting can be seen, and that only through asyncio's insides.
"""

import asyncio
import functools
import inspect
import math
from collections.abc import Collection, Mapping
from types import FrameType
from typing import Any, NamedTuple

from runnerq.runtime import stacks
from runnerq.worker.workflow.census import AnyTask

# For a task that the run may or may not need: it may be a branch, or only a ticker.
LONG_PATIENCE = 150.0
# For one that nobody awaits, and one at a lock, queue or event that a wait may be holding up.
SHORT_PATIENCE = 10.0


class Known(NamedTuple):
    """The tasks that are in a durable wait, that are branches, and that await their branches."""

    waiting: Collection[AnyTask]
    owned: Collection[AnyTask]
    joining: Mapping[AnyTask, Collection[AnyTask]]


def patience(handler: AnyTask | None, tasks: Collection[AnyTask], known: Known) -> float:
    """0 if all are in durable waits or await those that are; infinite if the run needs one."""
    longest = 0.0
    seen: set[object] = set()
    # Last in, first out: all that the run needs is met as such, before it is met as a mere task.
    ahead: list[tuple[Any, bool]] = [(task, False) for task in tasks]
    ahead += [(task, True) for task in (*known.owned, *filter(None, [handler]))]
    everyone = [task for task, _ in ahead]

    @functools.cache
    def held() -> set[int]:
        return set().union(*map(_held_by, everyone))

    while ahead and longest < math.inf:
        each, needed = ahead.pop()
        if each in seen or each.done():
            continue
        seen.add(each)
        if each in known.waiting or each in known.joining:
            longest = math.inf if _about_to_move(each, known) else longest
            continue
        frames = stacks.of_task(each) if isinstance(each, asyncio.Task) else []
        if (members := _members(each, frames)) is not None:
            all_needed = needed and _local(frames, "return_when") != asyncio.FIRST_COMPLETED
            if all_needed:
                ahead += [(member, True) for member in members]
            else:
                ahead[:0] = [(member, False) for member in members]
        elif (lock := _lock_awaited(frames)) is not None and id(lock) in held():
            longest = max(longest, SHORT_PATIENCE)
        elif each in known.owned:
            longest = math.inf
        elif _awaits_a_sibling(each, frames, handler):
            longest = max(longest, SHORT_PATIENCE)
        elif needed and lock is None:
            longest = math.inf
        else:
            may_be_needed = needed or _is_one_of_several(each) or any(map(_has_ctx, frames))
            longest = max(longest, LONG_PATIENCE if may_be_needed else SHORT_PATIENCE)
    return longest


def _about_to_move(task: AnyTask, known: Known) -> bool:
    """Whether it has yet to hear that it was cancelled, or that one of its branches has ended."""
    if task in known.waiting:
        return _awaited(task) is None and task.cancelling() > 0
    return _awaited(task) is None or any(branch.done() for branch in known.joining[task])


def _awaited(task: object) -> Any:
    """The future on which a task is suspended, or None if it is ready to run."""
    future = getattr(task, "_fut_waiter", None)
    return None if future is None or future.done() else future


def _members(each: object, frames: list[FrameType]) -> Collection[object] | None:
    """What it joins, if it is in a gather, a task group, `asyncio.wait` or the like."""
    if hasattr(each, "_children"):
        return list(each._children)
    if inner := _shielded(each):
        return [inner]
    if (awaited := _awaited(each)) is None or not frames:
        return None
    if isinstance(awaited, asyncio.Task) or hasattr(awaited, "_children") or _shielded(awaited):
        return [awaited]
    if _package(frames[-1]) not in ("asyncio", "anyio"):
        return None
    name = frames[-1].f_code.co_qualname
    if name.startswith("TaskGroup."):
        return list(_local(frames, "self")._tasks)
    if name in ("_wait", "wait_for"):
        return list(_local(frames, "fs") or [_local(frames, "fut")])
    in_as_completed = any(frame.f_code.co_name == "_wait_for_one" for frame in frames)
    return [] if in_as_completed else None


def _shielded(future: object) -> Any:
    """What is behind it, if it came from `asyncio.shield`."""
    for callback in _callbacks(future, "_outer_done_callback"):
        return inspect.getclosurevars(callback).nonlocals.get("inner")
    return None


def _is_one_of_several(future: object) -> bool:
    """Whether `asyncio.wait` or `asyncio.as_completed` is watching it."""
    return bool(_callbacks(future, "_on_completion", "_handle_completion"))


def _callbacks(future: object, *names: str) -> list[Any]:
    callbacks = getattr(future, "_callbacks", None) or ()
    return [each for each, _ in callbacks if getattr(each, "__name__", None) in names]


def _lock_awaited(frames: list[FrameType]) -> object:
    """The lock or semaphore, of asyncio or anyio, at which a task is queued."""
    for frame in reversed(frames):
        if _package(frame) not in ("asyncio", "anyio"):
            break
        if frame.f_code.co_name.startswith("acquire"):
            return frame.f_locals.get("self")
    return None


def _held_by(task: AnyTask) -> set[int]:
    """The ids of what it holds by `async with`."""
    return set(map(id, stacks.entered_by(task))) - {id(_lock_awaited(stacks.of_task(task)))}


def _awaits_a_sibling(task: object, frames: list[FrameType], handler: AnyTask | None) -> bool:
    """Whether the application's own code is at a lock, a queue, an event or a bare future."""
    if (awaited := _awaited(task)) is None or not frames:
        return False
    if _package(frames[-1]) == "asyncio":
        if frames[-1].f_globals["__name__"] not in ("asyncio.locks", "asyncio.queues"):
            return False
    elif any("_chain_future" in repr(callback) for callback, _ in awaited._callbacks or ()):
        return False  # a thread will set it
    caller = next((frame for frame in reversed(frames) if _package(frame) != "asyncio"), None)
    if caller is None:
        return True
    around = stacks.of_task(handler) if handler else []
    application = next((each for each in map(_package, around) if each != "runnerq"), None)
    # A library does its I/O by the same means.
    return _package(caller) == application or (_package(caller) != "runnerq" and _has_ctx(caller))


def _has_ctx(frame: FrameType) -> bool:
    return any(type(value).__name__ == "ActivityContext" for value in frame.f_locals.values())


def _local(frames: list[FrameType], name: str) -> Any:
    in_asyncio = frames and _package(frames[-1]) in ("asyncio", "anyio")
    return frames[-1].f_locals.get(name) if in_asyncio else None


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
