"""RunnerQ as a Django app: its schema, its client, its command, and a backend for django.tasks."""

from typing import TYPE_CHECKING, Any

from runnerq.django.clients import aclient, client

if TYPE_CHECKING:
    from runnerq.django.tasks.backend import Backend as Backend

__all__ = ["aclient", "client"]


def __getattr__(name: str) -> Any:
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from runnerq.django.tasks.backend import Backend  # it needs Django 6

    return Backend
