"""Steps and spawns: work that is done once and then replayed from its checkpoint."""

import asyncio
import functools
import inspect
import json
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any
from uuid import UUID

from runnerq.activities import signatures
from runnerq.activities.definition import Activity, checked_activity
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.payloads import Codec, codec_for
from runnerq.activities.submission import prepared
from runnerq.data.failures import Failure
from runnerq.errors import ConfigurationError, StepFailedError, WorkflowError
from runnerq.rules import retry
from runnerq.runtime.callables import is_async
from runnerq.runtime.threads import in_thread
from runnerq.storage.messages import Step
from runnerq.worker.workflow.census import current_step
from runnerq.worker.workflow.journal import Journal
from runnerq.worker.workflow.plain import Unawaited

FROM_FUNCTION: Any = object()


async def run_step(
    journal: Journal,
    ctx: object,
    name: str,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    returns: Any,
) -> Any:
    name = journal.use_name(name)
    codec = _step_codec(name, function, returns)
    step = await journal.recorded(name, "run")
    if step is None:
        perform = functools.partial(_perform, journal, ctx, name, codec, arguments)
        with journal.performing():
            await journal.run.confirm_claim()
            if is_async(function):
                step = await perform(function)
            else:
                step = await _in_background(
                    journal, _ThreadedCall(function, journal.run.thread_name), perform
                )
    if step.failure:
        raise StepFailedError(name, step.failure)
    return codec.decode(step.result or "null", f"the recorded value of step {name!r}")


def _step_codec(name: str, function: Callable[..., Any], returns: Any) -> Codec:
    if isinstance(function, Activity):
        raise WorkflowError(
            f"step {name!r} needs a function, not the activity {function.name!r}: "
            f"make it a child with ctx.spawn(activity, input, step={name!r})"
        )
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise WorkflowError(
            f"step {name!r} needs the function itself, then its arguments: "
            f"ctx.run({name!r}, charge, order), not ctx.run({name!r}, charge(order))"
        )
    try:
        return codec_for(signatures.return_type(function) if returns is FROM_FUNCTION else returns)
    except ConfigurationError as error:
        raise WorkflowError(f"step {name!r}: {error}") from error


class _ThreadedCall:
    """A plain function's call. Its thread cannot be cancelled, but a coroutine it returns can."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name
        self._cancelled = False
        self._awaiting: asyncio.Task[Any] | None = None

    async def __call__(self, *arguments: Any) -> Any:
        with Unawaited() as calls:
            value = await in_thread(calls.call, self._function, *arguments, name=self._name)
            return await self._finish(value)

    async def _finish(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        if self._cancelled:
            if inspect.iscoroutine(value):
                value.close()
            raise asyncio.CancelledError
        self._awaiting = asyncio.current_task()
        return await value

    def cancel(self) -> None:
        self._cancelled = True
        if self._awaiting:
            self._awaiting.cancel()


async def _in_background(
    journal: Journal, call: _ThreadedCall, perform: Callable[..., Coroutine[Any, Any, Step]]
) -> Step:
    """A thread runs on when its caller is cancelled, so its step goes on to its checkpoint too."""
    try:
        return await journal.gate.seen_through(asyncio.create_task(perform(call)))
    except asyncio.CancelledError:
        call.cancel()
        raise


async def _perform(
    journal: Journal,
    ctx: object,
    name: str,
    codec: Codec,
    arguments: tuple[Any, ...],
    function: Callable[..., Any],
) -> Step:
    executor = journal.run.executor
    observers = executor.observers
    began = time.monotonic()
    outside = current_step.set((journal.run, name))
    try:
        with observers.around(observers.around_step, ctx, name):
            value = await function(*arguments)
            result = codec.encode(
                value, f"the value of step {name!r}", executor.storage.max_payload_bytes
            )
        step = Step(name, "run", result)
    except (SystemExit, KeyboardInterrupt) as error:
        # Under gather this is a task of its own, and either of these would end the event loop.
        raise RuntimeError(f"step {name!r} raised {error!r}") from error
    except Exception as error:
        if not retry.is_final(error):
            raise
        step = Step(name, "run", None, Failure.from_exception(error))
    finally:
        current_step.reset(outside)
    await journal.record(step, time.monotonic() - began)
    return step


async def spawn(
    journal: Journal,
    activity: Activity[Any, Any],
    inputs: Sequence[Any],
    name: str,
    options: Mapping[str, Any],
) -> list[ActivityHandle[Any]]:
    name = journal.use_name(name)
    try:
        checked_activity(activity)
        step = await journal.recorded(name, "spawn")
        if step is None:
            with journal.performing():
                ids, duplicates = await _spawn_anew(journal, activity, inputs, name, options)
        else:
            recorded = json.loads(step.result or "{}")
            ids, duplicates = list(map(UUID, recorded["ids"])), set(recorded["duplicates"])
    except ConfigurationError as error:
        raise WorkflowError(f"spawn {name!r}: {error}") from error
    if len(ids) != len(inputs):
        raise WorkflowError(
            f"spawn {name!r} had {len(ids)} inputs when it was recorded and has {len(inputs)} now: "
            "compute the inputs in a step, so that every replay sees the same"
        )
    results = journal.recorder.results
    return [ActivityHandle(results, activity, id, n not in duplicates) for n, id in enumerate(ids)]


async def _spawn_anew(
    journal: Journal,
    activity: Activity[Any, Any],
    inputs: Sequence[Any],
    name: str,
    options: Mapping[str, Any],
) -> tuple[Sequence[UUID], set[int]]:
    """The children's ids, and the positions of those that a key found instead of creating."""
    run, executor = journal.run, journal.run.executor
    depth, deepest = run.claim.depth + 1, executor.settings.max_activity_depth
    if depth > deepest:
        raise WorkflowError(
            f"spawn {name!r} would be at depth {depth}, past max_activity_depth of {deepest}: "
            "flatten the tree, submit a new root from a step, or raise the setting"
        )
    with prepared(
        executor.storage, executor.observers, activity, inputs, options, run.id, depth
    ) as children:
        ids = await journal.gate.seen_through(journal.recorder.spawn(run, name, children))
        journal.check_claim()
    return ids, {n for n, child in enumerate(children) if child.id != ids[n]}
