"""Enqueuing tasks and reading their results, through Django's current connection."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.core.checks import Error
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTaskBackend, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued

from runnerq.activities.definition import Activity
from runnerq.data.records import Status
from runnerq.django import conf
from runnerq.django.clients import client
from runnerq.django.storage import DjangoStorage
from runnerq.django.tasks import calls, results
from runnerq.errors import ConfigurationError
from runnerq.rules import checks
from runnerq.rules.options import Options, StepOptions


class Backend(BaseTaskBackend):
    """`OPTIONS` may have `max_attempts` (1), `timeout` (none), `retry_delay`, `max_retry_delay`."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        calls.declared(task.module_path)  # or no worker could find it
        call = calls.describe(task, args, kwargs) | {"backend": self.alias}
        handle = client.using(task.queue_name).submit(
            Activity(calls.type_of(task)),
            call,
            priority=calls.priority_of(task),
            run_at=task.run_after and calls.aware(task.run_after),
            metadata={calls.MARK: task.module_path},
            **self._activity_options(),
        )
        result = results.enqueued(task, handle.id, call)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: Any) -> Any:
        try:
            id = UUID(str(result_id))
        except ValueError:
            raise TaskResultDoesNotExist(result_id) from None
        found = client._bridge.call(lambda _client: _read(id), writes=False)
        if found is None:
            raise TaskResultDoesNotExist(result_id)
        record, call, history, value = found
        result = results.enqueued(calls.task_of(call, record.queue), id, call)
        results.add_attempts(result, history)
        results.add_standing(result, record)
        results.update(result, _return_value=value)
        return result

    def check(self, **_arguments: Any) -> list[Any]:
        try:
            self._activity_options()
        except InvalidTaskBackend as error:
            return [Error(str(error), id="runnerq.E002")]
        return []

    def _activity_options(self) -> Any:
        options = {"max_attempts": 1, "timeout": None}
        options |= {name.lower(): value for name, value in self.options.items()}
        try:
            for name in options:
                checks.choice("each key", name, tuple(StepOptions.__annotations__))
            Options().overridden(options)
        except ConfigurationError as error:
            raise InvalidTaskBackend(f"TASKS[{self.alias!r}]['OPTIONS']: {error}") from None
        return options


async def _read(id: UUID) -> Any:
    """As of the moment of the record, although a worker may write between the statements."""
    chosen = conf.current()
    if not (rows := await DjangoStorage(chosen).database.fetch("queue_of", id)):
        return None
    storage = DjangoStorage(replace(chosen, queue=rows[0][0]))
    record = await storage.get_activity(id)
    if record is None or calls.MARK not in record.metadata:
        return None
    history = [event for event in await storage.events(id) if event.seq <= record.seq]
    value = await storage.get_result(id) if record.status is Status.COMPLETED else None
    call = await storage.get_input(id)
    return call and (record, call.data, history, value and value.data)
