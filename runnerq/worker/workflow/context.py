"""What a handler is given."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Generic, TypeVarTuple, Unpack, overload
from uuid import UUID

from typing_extensions import TypeVar

from runnerq.activities.definition import Activity, In, Out, _Eventually
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.payloads import codec_for
from runnerq.activities.submission import NO_INPUT, input_list
from runnerq.data.failures import storable
from runnerq.data.frozen import FrozenStrings
from runnerq.data.records import Progress
from runnerq.errors import ConfigurationError, WorkflowError
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.rules.options import ActivityOptions
from runnerq.worker.abort import AbortSignal
from runnerq.worker.workflow import groups, results, steps, waits
from runnerq.worker.workflow.workflow import Workflow

Deps_co = TypeVar("Deps_co", default=Any, covariant=True)
Value = TypeVar("Value")
Second = TypeVar("Second")
Third = TypeVar("Third")
Fourth = TypeVar("Fourth")
Arguments = TypeVarTuple("Arguments")

MAX_PROGRESS_MESSAGE = 1000


class ActivityContext(Generic[Deps_co]):
    """One run of one activity. Annotate it as `ActivityContext[Deps]` to type `deps`."""

    __slots__ = ("__weakref__", "_run", "_workflow")

    def __init__(self, workflow: Workflow) -> None:
        self._run = workflow.run
        self._workflow = workflow

    @property
    def activity_id(self) -> UUID:
        return self._run.id

    @property
    def activity_type(self) -> str:
        return self._run.claim.started.activity_type

    @property
    def queue(self) -> str:
        return self._run.claim.started.queue

    @property
    def executor_id(self) -> str:
        return self._run.executor.id

    @property
    def root_id(self) -> UUID:
        return self._run.claim.started.root_id

    @property
    def parent_id(self) -> UUID | None:
        return self._run.claim.started.parent_id

    @property
    def attempt(self) -> int:
        """From 1. A run that resumes after a park or a shutdown has the same number again."""
        return self._run.claim.started.attempt

    @property
    def metadata(self) -> Mapping[str, str]:
        return FrozenStrings(json.loads(self._run.claim.metadata))

    @property
    def deps(self) -> Deps_co:
        """What the worker was given as `deps`: clients and pools that all runs share."""
        deps: Deps_co = self._run.executor.deps
        return deps

    @property
    def signal(self) -> AbortSignal:
        return self._run.signal

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Say how far the run has got. It is stored with the next heartbeat. Safe in threads."""
        done = checks.finite("progress", done)
        total = None if total is None else checks.finite("progress", total)
        text = None if message is None else storable(str(message), MAX_PROGRESS_MESSAGE)
        self._run.progress = Progress(done, total, text)

    @overload
    async def run(
        self, name: str, function: Callable[..., Any], /, *arguments: Any, returns: type[Value]
    ) -> Value: ...
    @overload
    async def run(
        self,
        name: str,
        function: Callable[[*Arguments], _Eventually[Value]],
        /,
        *arguments: *Arguments,
    ) -> Value: ...
    @overload
    async def run(
        self, name: str, function: Callable[..., Any], /, *arguments: Any, returns: Any
    ) -> Any: ...
    async def run(  # type: ignore[misc]  # mypy does not see that *Any covers a TypeVarTuple
        self,
        name: str,
        function: Callable[..., Any],
        /,
        *arguments: Any,
        returns: Any = steps.FROM_FUNCTION,
    ) -> Any:
        """Call a function once, and return its recorded value in this run and every replay.

        A plain function runs in a thread. The value's type is `returns`, or else the function's
        return annotation. A `NonRetryableError` is recorded too, and raised as `StepFailedError`.
        """
        return await steps.run_step(
            self._workflow.journal, self, name, function, arguments, returns
        )

    async def sleep(self, name: str, duration: Duration) -> None:
        """Wait until `duration` after this line was first reached."""
        await waits.sleep(self._workflow.journal, name, _seconds("a sleep's duration", duration))

    @overload
    async def wait_for_signal(
        self, name: str, type: type[Value], timeout: Duration | None = None
    ) -> Value: ...
    @overload
    async def wait_for_signal(
        self, name: str, type: Any = ..., timeout: Duration | None = None
    ) -> Any: ...
    async def wait_for_signal(
        self, name: str, type: Any = Any, timeout: Duration | None = None
    ) -> Any:
        """Wait for `client.signal(id, name, value)`, or raise `SignalTimeoutError`."""
        seconds = None if timeout is None else _seconds("a signal's timeout", timeout)
        try:
            codec = codec_for(type)
        except ConfigurationError as error:
            raise WorkflowError(f"signal {name!r}: {error}") from error
        return await waits.signal(self._workflow.journal, name, codec, seconds)

    @overload
    async def spawn(
        self,
        activity: Activity[In, Out],
        input: In,
        *,
        step: str,
        **options: Unpack[ActivityOptions],
    ) -> ActivityHandle[Out]: ...
    @overload
    async def spawn(
        self, activity: Activity[None, Out], *, step: str, **options: Unpack[ActivityOptions]
    ) -> ActivityHandle[Out]: ...
    async def spawn(
        self,
        activity: Activity[Any, Out],
        input: Any = NO_INPUT,
        *,
        step: str,
        **options: Unpack[ActivityOptions],
    ) -> ActivityHandle[Out]:
        """Submit a child. A replay finds the same one by `step`."""
        return (await steps.spawn(self._workflow.journal, activity, [input], step, options))[0]

    async def spawn_many(
        self,
        activity: Activity[In, Out],
        inputs: Iterable[In],
        *,
        step: str,
        **options: Unpack[ActivityOptions],
    ) -> list[ActivityHandle[Out]]:
        """Submit one child for each input, all or none."""
        return await steps.spawn(
            self._workflow.journal, activity, input_list(inputs), step, options
        )

    async def wait_all(self, handles: Iterable[ActivityHandle[Value]]) -> list[Value]:
        """Wait until all have finished. Returns their results in order, or the first failure."""
        awaited = _handles("wait_all", handles)
        standings = await results.all_of(self._workflow.journal, awaited)
        return [each._value(standing) for each, standing in zip(awaited, standings, strict=True)]

    async def wait_any(self, handles: Iterable[ActivityHandle[Value]]) -> tuple[int, Value]:
        """Wait for the first to finish. Returns its index and its result, or raises its failure."""
        awaited = _handles("wait_any", handles)
        if not awaited:
            raise WorkflowError("wait_any needs at least one handle, or it would wait for ever")
        index, standing = await results.first_of(self._workflow.journal, awaited)
        return index, awaited[index]._value(standing)

    # Typed as a tuple, as asyncio.gather is, so that each value keeps its type when unpacked.
    @overload
    async def gather(
        self, first: Awaitable[Value], second: Awaitable[Second], /
    ) -> tuple[Value, Second]: ...
    @overload
    async def gather(
        self, first: Awaitable[Value], second: Awaitable[Second], third: Awaitable[Third], /
    ) -> tuple[Value, Second, Third]: ...
    @overload
    async def gather(
        self,
        first: Awaitable[Value],
        second: Awaitable[Second],
        third: Awaitable[Third],
        fourth: Awaitable[Fourth],
        /,
    ) -> tuple[Value, Second, Third, Fourth]: ...
    @overload
    async def gather(self, *branches: Awaitable[Value]) -> list[Value]: ...
    async def gather(self, *branches: Awaitable[Any]) -> Any:
        """Run branches side by side, and return a list of their values, in order.

        The run parks when all are in durable waits. The first to raise cancels the others, though a
        step that has begun goes on to its checkpoint.
        """
        return await groups.gather(self._workflow.journal, branches)

    async def race(self, name: str, /, *branches: Awaitable[Value]) -> tuple[int, Value]:
        """Return the index and value of the first branch to finish, and cancel the others.

        The winner is recorded, and a replay runs it alone. If it raises, so does the race.
        """
        journal = self._workflow.journal
        try:
            name = journal.use_name(name)
        except BaseException:
            groups.discard([name, *branches])
            raise
        return await groups.race(journal, name, branches)


def _seconds(what: str, duration: Duration) -> float:
    """A negative duration is a deadline that has passed, as `deadline - now` often gives."""
    number = duration.total_seconds() if isinstance(duration, timedelta) else duration
    try:
        return checks.seconds(what, max(number, 0) if isinstance(number, int | float) else number)
    except ConfigurationError as error:
        raise WorkflowError(str(error)) from None


def _handles(call: str, handles: Iterable[ActivityHandle[Value]]) -> list[ActivityHandle[Value]]:
    awaited = list(handles) if isinstance(handles, Iterable) else None
    if awaited is None or not all(isinstance(each, ActivityHandle) for each in awaited):
        raise WorkflowError(f"{call} takes a list of handles, from spawn, spawn_many or a client")
    return awaited
