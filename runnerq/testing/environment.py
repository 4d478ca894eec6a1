"""What the `runnerq_env` fixture gives a test."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import fields
from datetime import datetime
from typing import Any, Self, TypeVar, overload

from runnerq import events
from runnerq.activities.definition import Activity, type_name
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.payloads import codec_for
from runnerq.activities.streams import PAGE
from runnerq.client.client import Client
from runnerq.errors import ActivityNotFoundError, ConfigurationError
from runnerq.events import Event
from runnerq.postgres import PostgresStorage
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.testing.storage import WatchedStorage
from runnerq.worker import Worker

E = TypeVar("E", bound=Event)
Value = TypeVar("Value")

PATIENCE = 30.0
LOOK_INTERVAL = 0.01
_ID_FIELDS = ("activity_id", "root_id", "parent_id", "sender_id", "successor_id")
# With no grace, every wait parks and replays, as a long one does in production.
_WORKER_SETTINGS: dict[str, Any] = {
    "poll_interval": 0.1,
    "reaper_interval": 0.1,
    "wait_grace": 0,
    "plugins": (),
}


class Environment:
    """A `storage` and a `client` on the database at `dsn`, whose clock a test can move.

    Every worker that starts on `storage` belongs to the environment, and is stopped with it.
    """

    def __init__(self, dsn: str, storage: WatchedStorage, client: Client) -> None:
        self.dsn = dsn
        self.storage: PostgresStorage = storage
        self.client = client
        self._watched = storage
        self._made: list[Worker] = []

    @classmethod
    @asynccontextmanager
    async def open(cls, dsn: str, queue: str = "default") -> AsyncIterator[Self]:
        """An environment on a migrated database that can be thrown away afterwards."""
        async with (
            await WatchedStorage.connect(dsn, queue) as storage,
            Client(storage, plugins=()) as client,
        ):
            try:
                yield cls(dsn, storage, client)
            finally:
                await asyncio.gather(*(each.stop(grace=0) for each in storage.workers.values()))

    def worker(self, *activities: Activity[Any, Any], **settings: Any) -> Worker:
        """Make a worker. The next `run_until_idle` or `wait_for` starts it, unless you have."""
        settings = _WORKER_SETTINGS | settings
        served = [*activities, *settings.pop("activities", ())]
        self._made.append(worker := Worker(self.storage, served, **settings))
        return worker

    async def run_until_idle(self, timeout: Duration = PATIENCE) -> None:
        """Return once nothing is running, and nothing more would start unless time passed."""
        give_up_at = time.monotonic() + checks.seconds("timeout", timeout)
        await self._start_workers()
        if not self._watched.serving:
            raise ConfigurationError(
                "run_until_idle needs a worker: make one with runnerq_env.worker(my_activity)"
            )
        while busy := await self._outstanding_work():
            if time.monotonic() >= give_up_at:
                raise TimeoutError(f"the queue did not become idle in time: {'; '.join(busy)}")
            await asyncio.sleep(LOOK_INTERVAL)

    @overload
    async def wait_for(
        self, event_type: type[E], *, count: int = 1, timeout: Duration = PATIENCE, **values: object
    ) -> E: ...
    @overload
    async def wait_for(
        self, event_type: str, *, count: int = 1, timeout: Duration = PATIENCE, **values: object
    ) -> Any: ...
    async def wait_for(
        self,
        event_type: type[Event] | str,
        *,
        count: int = 1,
        timeout: Duration = PATIENCE,
        **values: object,
    ) -> Any:
        """The `count`th event of this type whose fields have these `values`, past or to come."""
        kinds = _kinds(event_type, values)
        values = {field: _as_published(field, value) for field, value in values.items()}
        checks.count("count", count)
        give_up_at = time.monotonic() + checks.seconds("timeout", timeout)
        await self._start_workers()
        while True:
            others = await self._watched.events_of_others(kinds)
            found = [
                event
                for event in (*others, *self._watched.published)
                if event.name in kinds and all(getattr(event, k) == v for k, v in values.items())
            ]
            if len(found) >= count:
                return sorted(found, key=lambda event: event.at)[count - 1]
            if time.monotonic() >= give_up_at:
                latest = ", ".join(event.name for event in self._watched.published[-10:])
                raise TimeoutError(
                    f"{len(found)} of {count} {getattr(event_type, 'name', event_type)} events "
                    f"came in time; the workers' latest were: {latest or 'none'}"
                )
            await asyncio.sleep(LOOK_INTERVAL)

    @overload
    async def emitted(
        self, handle: ActivityHandle[Any], name: str, type: type[Value]
    ) -> list[Value]: ...
    @overload
    async def emitted(
        self, handle: ActivityHandle[Any], name: str, type: Any = ...
    ) -> list[Any]: ...
    async def emitted(self, handle: ActivityHandle[Any], name: str, type: Any = Any) -> list[Any]:
        """The values in a stream so far. Unlike `handle.stream`, this does not wait for the end."""
        name, codec = checks.name("a stream's name", name), codec_for(type)
        values, after = [], 0
        while page := await self.storage.read_stream(handle.id, name, after, PAGE):
            for item in page.items:
                values.append(codec.decode(item.data, f"item {item.offset} of stream {name!r}"))
                after = item.offset
            if not page.cut_short:
                return values
        raise ActivityNotFoundError(handle.id, self.storage.queue)

    async def skip_time(self, duration: Duration | datetime) -> None:
        """Move the database's clock forward, by a duration or to a moment, and wake the workers.

        Running activities keep their leases. Python's clocks do not move.
        """
        if isinstance(duration, datetime):
            await self._watched.skip_time(None, checks.moment("the time to skip to", duration))
        else:
            await self._watched.skip_time(checks.seconds("the time to skip", duration), None)

    async def now(self) -> datetime:
        """The database's time, with all that has been skipped."""
        return await self._watched.now()

    async def _start_workers(self) -> None:
        while self._made:
            if (worker := self._made.pop(0)).id not in self._watched.workers:
                await worker.start()

    async def _outstanding_work(self) -> list[str]:
        workers = list(self._watched.serving.values())
        infos = [worker.snapshot().info for worker in workers]
        types = {type for info in infos for type in info.activity_types}
        versions = {each for info in infos for each in (info.version, *info.serves) if each}
        # The workers are asked last: a run's outcome is committed before its listeners hear of it.
        return await self._watched.outstanding_work(types, versions) or [
            f"{run.type} {run.id} still holds its slot"
            for worker in workers
            for run in worker.snapshot().state.running
        ]


def _as_published(field: str, value: Any) -> object:
    """An id may be a string and a type an `Activity`, here as everywhere."""
    if field in _ID_FIELDS and value is not None:
        return checks.activity_id(value)
    return type_name(value) if field == "activity_type" else value


def _kinds(event_type: type[Event] | str, values: dict[str, object]) -> set[str]:
    """The names of an event class and of its subclasses."""
    if isinstance(event_type, str):
        event_type = events.BY_NAME[checks.choice("event_type", event_type, tuple(events.BY_NAME))]
    if not (isinstance(event_type, type) and issubclass(event_type, Event)):
        checks.refuse("event_type", "a class or a name from runnerq.events", event_type)
    known = [field.name for field in fields(event_type)]
    if unknown := values.keys() - known:
        raise ConfigurationError(
            f"{event_type.__name__} has no field {min(unknown)!r}: it has {', '.join(known)}"
        )
    return {name for name, kind in events.BY_NAME.items() if issubclass(kind, event_type)}
