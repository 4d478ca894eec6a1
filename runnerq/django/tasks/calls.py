"""How a task's call is stored as an activity, and how its task is found again."""

import inspect
import json
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from typing import Any

from django.conf import settings
from django.tasks import Task
from django.tasks.exceptions import InvalidTask
from django.utils import timezone
from django.utils.json import normalize_json

from runnerq.data.records import Priority
from runnerq.django.modules import is_served

# The metadata that tells a task from any other activity. It holds the task's path.
MARK = "django_task"
# For tasks in modules that a worker does not import as it starts.
ANY_TASK = "django.tasks"
ANY_ASYNC_TASK = "django.tasks.async"


def type_of(task: Any) -> str:
    if is_served(task.func.__module__):
        return str(task.module_path)
    return ANY_ASYNC_TASK if inspect.iscoroutinefunction(task.func) else ANY_TASK


def priority_of(task: Any) -> Priority:
    if task.priority <= 0:
        return "low" if task.priority else "normal"
    return "critical" if task.priority == 100 else "high"


def as_json(value: Any) -> Any:
    """As it will be after storage, where a mapping's keys are strings."""
    return json.loads(json.dumps(normalize_json(value)))


def describe(task: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The activity's input."""
    return {
        "task": task.module_path,
        "args": as_json(args),
        "kwargs": as_json(kwargs),
        "backend": task.backend,
        "priority": int(task.priority),
        "takes_context": task.takes_context,
        "run_after": task.run_after and aware(task.run_after).isoformat(),
        "enqueued_at": aware(timezone.now()).isoformat(),
    }


def task_of(call: dict[str, Any], queue: str) -> Any:
    """As it was enqueued, with what `using` had changed."""
    return replace(
        declared(call["task"]),
        backend=call["backend"],
        priority=call["priority"],
        takes_context=call["takes_context"],
        queue_name=queue,
        run_after=call["run_after"] and as_setting_says(datetime.fromisoformat(call["run_after"])),
    )


def declared(path: str) -> Any:
    """Only what a module declares as a task is ever called, whatever a stored path says."""
    module_name, _, name = path.rpartition(".")
    values = vars(import_module(module_name))
    for value in (values.get(name), *values.values()):
        if is_task(value) and value.module_path == path:  # type: ignore[union-attr]
            return value
    raise InvalidTask(f"{path} is not declared with @task in its module")


def is_task(value: object) -> bool:
    return issubclass(type(value), Task)  # isinstance would wake a lazy proxy


def aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.get_default_timezone())


def as_setting_says(moment: datetime) -> datetime:
    if settings.USE_TZ:
        return moment
    return moment.astimezone(timezone.get_default_timezone()).replace(tzinfo=None)
