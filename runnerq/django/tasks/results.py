"""A `TaskResult`, as the fold of its activity's history."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.tasks import TaskResult, TaskResultStatus
from django.tasks.base import TaskError

from runnerq import events as ev
from runnerq.data.failures import Failure
from runnerq.data.records import ActivityRecord, Status
from runnerq.django.tasks import calls

# A stored failure has its class's bare name, so the path travels in its traceback, as a note.
_NOTE = "Exception class: "
_NOTED_PATH = re.compile(rf"^{_NOTE}(\S+)\n\Z", re.MULTILINE)
_STATUSES = {
    Status.RUNNING: TaskResultStatus.RUNNING,
    Status.COMPLETED: TaskResultStatus.SUCCESSFUL,
    Status.FAILED: TaskResultStatus.FAILED,
    Status.DEAD_LETTER: TaskResultStatus.FAILED,
    Status.CANCELLED: TaskResultStatus.FAILED,
}


def enqueued(task: Any, id: object, call: dict[str, Any]) -> Any:
    return TaskResult(
        task=task,
        id=str(id),
        status=TaskResultStatus.READY,
        enqueued_at=calls.as_setting_says(datetime.fromisoformat(call["enqueued_at"])),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=call["args"],
        kwargs=call["kwargs"],
        backend=call["backend"],
        errors=[],
        worker_ids=[],
    )


def update(result: Any, **values: Any) -> None:
    """Django's own backends change their frozen results in this way."""
    for name, value in values.items():
        is_time = isinstance(value, datetime)
        object.__setattr__(result, name, calls.as_setting_says(value) if is_time else value)


def add_attempts(result: Any, history: Iterable[ev.ActivityEvent]) -> None:
    starts: list[ev.ActivityStarted] = []
    for event in history:
        match event:
            case ev.ActivityStarted():
                starts.append(event)
            case ev.ActivityReleased() | ev.ActivitySnoozed():  # which spend no attempt
                del starts[-1:]
            case ev.AttemptFailed():
                result.errors.append(to_error(event.failure, timed_out=event.cause != "error"))
    result.worker_ids.extend(str(start.executor_id) for start in starts)
    if starts:
        update(result, started_at=starts[0].at, last_attempted_at=starts[-1].at)


def add_standing(result: Any, record: ActivityRecord) -> None:
    status = _STATUSES.get(record.status, TaskResultStatus.READY)
    update(result, status=status, finished_at=record.finished_at)
    # Retention may have trimmed the history.
    if record.finished_at and not result.worker_ids:
        result.worker_ids.extend([record.executor_id or ""] * record.attempt)
    if record.status is Status.CANCELLED:
        path = "asyncio.exceptions.CancelledError"
        result.errors.append(TaskError(exception_class_path=path, traceback=f"{path}: cancelled\n"))
    elif record.last_error and not result.errors:
        result.errors.append(to_error(record.last_error))


def note_class(error: BaseException) -> None:
    note = f"{_NOTE}{type(error).__module__}.{type(error).__qualname__}"
    with contextlib.suppress(AttributeError, TypeError):
        notes = [each for each in vars(error).get("__notes__", ()) if each != note]
        vars(error)["__notes__"] = [*notes, note]  # `add_note` fails on a frozen one


def to_error(failure: Failure, *, timed_out: bool = False) -> Any:
    """A lease that expired is a timeout too. With no note, the failure is RunnerQ's own."""
    noted = _NOTED_PATH.search(failure.traceback)
    path = noted[1] if noted else "runnerq.errors.RunnerQError"
    text = _traceback(failure)
    if timed_out:
        path, text = "builtins.TimeoutError", f"{text}TimeoutError: {failure.message}\n"
    return TaskError(exception_class_path=path, traceback=text)


def _traceback(failure: Failure) -> str:
    own = _NOTED_PATH.sub("", failure.traceback) or f"{failure}\n"
    if failure.cause is None:
        return own
    return f"{_traceback(failure.cause)}\nThe above exception led to the following one:\n\n{own}"
