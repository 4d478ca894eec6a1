"""The storage of a test: it knows the workers that use it, and can move its database's clock."""

from __future__ import annotations

import builtins
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from typing import get_args

from runnerq.errors import ConfigurationError, StorageBusyError
from runnerq.events import ActivityEvent, Event
from runnerq.postgres import PostgresStorage
from runnerq.postgres.rows import to_event
from runnerq.storage.messages import Topic
from runnerq.worker import Worker


class WatchedStorage(PostgresStorage):
    """A worker attaches a storage that is also an observer, so none has to be registered."""

    _clock_installed = False

    @cached_property
    def workers(self) -> dict[str, Worker]:
        """Those that have started, by id."""
        return {}

    @cached_property
    def serving(self) -> dict[str, Worker]:
        """Those that have started and not yet stopped."""
        return {}

    @cached_property
    def published(self) -> builtins.list[Event]:
        return []

    def executor_started(self, worker: Worker) -> None:
        self.workers[worker.id] = self.serving[worker.id] = worker

    def executor_stopped(self, id: str) -> None:
        self.serving.pop(id, None)

    def on_event(self, event: Event) -> None:
        self.published.append(event)

    async def skip_time(self, seconds: float | None, moment: datetime | None) -> None:
        if not self._clock_installed:
            await self._calls.database.fetch("install_test_clock")
            self._clock_installed = True
        try:
            (moved,) = await self._calls.database.fetch("skip_test_time", seconds, moment)
        except StorageBusyError:
            raise StorageBusyError(
                "time cannot be skipped while a transaction that has submitted is open: "
                "commit it or roll it back first"
            ) from None
        if not moved[0]:
            raise ConfigurationError(f"time only goes forward, and {moment} has passed")
        for topic in get_args(Topic):
            self._calls.hints.send(topic, None)

    async def outstanding_work(
        self, types: Collection[str], versions: Collection[str]
    ) -> builtins.list[str]:
        rows = await self._calls.fetch("outstanding_work", list(types), list(versions))
        return [row[0] for row in rows]

    async def events_of_others(self, names: Collection[str]) -> builtins.list[ActivityEvent]:
        """The stored events that none of `workers` wrote, and that are not in `published`."""
        rows = await self._calls.fetch("events_of_others", list(names), list(self.workers))
        return [to_event(row, self.queue) for row in rows]
