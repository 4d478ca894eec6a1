"""The activities that run tasks, and send the signals of `django.tasks` around them."""

import inspect
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, cast

from asgiref.sync import sync_to_async
from django.tasks import TaskContext, TaskResultStatus, task_backends
from django.tasks.signals import task_finished, task_started

from runnerq import events as ev
from runnerq.activities.definition import Activity, activity
from runnerq.activities.handles import current_run
from runnerq.activities.payloads import codec_for
from runnerq.activities.snooze import Snooze
from runnerq.django.clients import client
from runnerq.django.tasks import calls, results
from runnerq.django.tasks.backend import Backend
from runnerq.worker import endings
from runnerq.worker.run import Run


def activities(values: Iterable[Any]) -> list[Activity[Any, Any]]:
    """A task of another backend is served too, since `using(backend=...)` can send it here."""
    if not _backends():
        return []
    is_async = {calls.ANY_TASK: False, calls.ANY_ASYNC_TASK: True}
    for task in filter(calls.is_task, values):
        is_async[calls.type_of(task)] = inspect.iscoroutinefunction(task.func)
    return [activity(_acall if each else _call, name=name) for name, each in is_async.items()]


def queues(values: Iterable[Any]) -> list[str]:
    """A backend with no `QUEUES` takes any name, so its tasks say which there are."""
    tasks = list(filter(calls.is_task, values))
    return [
        queue
        for backend in _backends()
        for queue in sorted(backend.queues or {"default", *(each.queue_name for each in tasks)})
    ]


def _backends() -> list[Any]:
    return [each for each in task_backends.all() if isinstance(each, Backend)]


def _call(_ctx: Any, call: Any) -> Any:
    attempt = _Attempt(call)
    try:
        args, kwargs = attempt.start()
        value = attempt.storable(attempt.task.call(*args, **kwargs))
    except BaseException as error:
        attempt.fail(error)
        raise
    attempt.succeed(value)
    return value


async def _acall(_ctx: Any, call: Any) -> Any:
    attempt = _Attempt(call)
    try:
        args, kwargs = await sync_to_async(attempt.start)()
        value = attempt.storable(await attempt.task.acall(*args, **kwargs))
    except BaseException as error:
        await sync_to_async(attempt.fail)(error)
        raise
    await sync_to_async(attempt.succeed)(value)
    return value


class _Attempt:
    """A receiver that raises is logged by Django, and changes no outcome."""

    def __init__(self, call: dict[str, Any]) -> None:
        self._call = call
        self._run: Run = cast(Any, current_run.get()).run
        self._result: Any = None

    def start(self) -> tuple[list[Any], dict[str, Any]]:
        """Returns the arguments for the task's function."""
        started = self._run.claim.started
        self.task = calls.task_of(self._call, started.queue)
        result = results.enqueued(self.task, started.activity_id, self._call)
        results.add_attempts(result, [started] if started.seq <= 2 else self._history())
        self._result = result
        self._announce(task_started, status=TaskResultStatus.RUNNING)
        context = [TaskContext(task_result=result)] if self.task.takes_context else []
        # Not the result's own, which receivers should see as they were enqueued.
        return [*context, *self._call["args"]], self._call["kwargs"]

    def storable(self, value: Any) -> Any:
        """What would be refused later must fail here, before anyone is told of a success."""
        value = calls.as_json(value)
        limit = self._run.executor.storage.max_payload_bytes
        codec_for(Any).encode(value, f"the result of {self._call['task']!r}", limit)
        return value

    def succeed(self, value: Any) -> None:
        self._finish(TaskResultStatus.SUCCESSFUL, _return_value=value)

    def fail(self, error: BaseException) -> None:
        results.note_class(error)
        claim, aborted_by = self._run.claim, self._run.signal.reason
        ending = endings.raised(claim, error)
        if aborted_by == "timeout" and ending.failure:
            ending = endings.timed_out(claim, ending.failure)
        interrupted = aborted_by not in (None, "timeout") or isinstance(error, Snooze)
        if (
            self._result
            and ending.failure
            and not interrupted
            and ending.event is not ev.ActivityRetrying
        ):
            self._result.errors.append(results.to_error(ending.failure, timed_out=bool(aborted_by)))
            self._finish(TaskResultStatus.FAILED)

    def _finish(self, status: Any, **more: Any) -> None:
        self._announce(task_finished, status=status, finished_at=datetime.now(UTC), **more)

    def _announce(self, signal: Any, **changes: Any) -> None:
        results.update(self._result, **changes)
        signal.send_robust(type(self.task.get_backend()), task_result=self._result)

    def _history(self) -> list[Any]:
        started = self._run.claim.started
        found = client.using(started.queue)._bridge.call(
            lambda own: cast(Any, own.storage).events(started.activity_id), writes=False
        )
        return [event for event in found if event.seq <= started.seq]
