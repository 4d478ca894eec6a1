"""The worker's context, noting each record that does not fit the call that it answers."""

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from unittest.mock import AsyncMock, MagicMock

from runnerq.activities.handles import ActivityHandle
from runnerq.errors import SerializationError, WorkflowError
from runnerq.replay.journal import Unrecorded, WatchedJournal
from runnerq.runtime.callables import is_async
from runnerq.worker.workflow.blocking import SyncContext, derive
from runnerq.worker.workflow.context import ActivityContext
from runnerq.worker.workflow.plain import BRANCHING, noting_calls

Method = Callable[..., Awaitable[Any]]


def _watched(method: Method) -> Method:
    call = method.__name__

    @functools.wraps(method)
    async def watched(ctx: Any, /, *arguments: Any, **keywords: Any) -> Any:
        journal: WatchedJournal = ctx._workflow.journal
        journal.answers[task := asyncio.current_task()] = None
        if call == "run" and len(arguments) > 1 and _is_given(ctx, *arguments[1:]):
            journal.trail.has_inner_steps.add(str(arguments[0]))
        try:
            value = await method(ctx, *arguments, **keywords)
        except Unrecorded:
            return AsyncMock() if call == "spawn" else MagicMock()
        except (SerializationError, WorkflowError) as error:
            step = journal.answers[task]
            # A signal or a message that never fitted is the handler's to deal with.
            if step and not step.failure and step.kind in ("run", "spawn", "signal"):
                journal.trail.misfits[step.name] = str(error)
            raise
        except Exception:
            journal.trail.decided_anew |= call in ("race", "gather") and not journal.answers[task]
            await journal.stop_if_at_the_end()
            raise
        journal.trail.decided_anew |= call == "race" and not journal.answers[task]
        if call in ("spawn", "spawn_many"):
            _check_children(journal, keywords["step"], [value] if call == "spawn" else value)
        await journal.stop_if_at_the_end()
        return value

    return watched


async def _messages(ctx: Any, /, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
    journal: WatchedJournal = ctx._workflow.journal
    async for message in ActivityContext.messages(ctx, *arguments, **keywords):
        await journal.stop_if_at_the_end()
        yield message
    await journal.stop_if_at_the_end()


def _is_given(ctx: object, function: Any, *arguments: Any) -> bool:
    """Whether a step's function has the means to make steps of its own."""
    if not is_async(function) and getattr(function, "__name__", None) != "<lambda>":
        return False
    held = [*arguments, *getattr(getattr(function, "__self__", None), "__dict__", {}).values()]
    if isinstance(function, functools.partial):
        held += [*function.args, *function.keywords.values()]
    in_closure = "ctx" in getattr(getattr(function, "__code__", None), "co_freevars", ())
    return in_closure or any(each is ctx for each in held)


def _check_children(journal: WatchedJournal, step: str, handles: list[ActivityHandle[Any]]) -> None:
    trail = journal.trail
    for handle in handles:
        activity, child = handle._activity, trail.children.get(handle.id)
        if child and child.type != activity.name:
            trail.misfits[step] = f"its child is a {child.type!r}, not a {activity.name!r}"
        elif child and child.result is not None:
            try:
                activity._output.decode(child.result, f"the result of {activity.name!r}")
            except SerializationError as error:
                trail.misfits[step] = str(error)


class _SyncContext(SyncContext):
    __slots__ = ()


def _watching(context: type[ActivityContext[Any]]) -> type[ActivityContext[Any]]:
    methods = inspect.getmembers(context, inspect.iscoroutinefunction)
    members = {name: _watched(method) for name, method in methods}
    sync = property(lambda ctx: _SyncContext(ctx._workflow, ctx))
    own = {"__slots__": (), "messages": _messages, "sync": sync}
    watching = type(context.__name__, (context,), own | members)
    derive(_SyncContext, watching, but=BRANCHING)
    return watching


WatchedContext = noting_calls(_watching(ActivityContext))
