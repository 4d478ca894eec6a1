"""The client as its users see it. Each method checks its arguments and hands them to a part."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self, Unpack, overload
from uuid import UUID

from runnerq.activities.definition import Activity, In, Out, checked_activity, type_name
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.payloads import codec_of
from runnerq.activities.results import Results
from runnerq.activities.submission import NO_INPUT, input_list, prepared
from runnerq.client.commands import Commands
from runnerq.client.schedules import Schedules
from runnerq.client.submitting import Submitter
from runnerq.data.records import FAILED, UNFINISHED, Priority, Status
from runnerq.errors import ConfigurationError
from runnerq.observing.bus import Publisher
from runnerq.observing.hooks import Observers
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.rules.options import PRIORITIES, ActivityOptions, Options
from runnerq.storage.messages import Command
from runnerq.storage.protocol import Storage, checked_storage

CLOSE_PATIENCE = 3.0
_QUEUED = frozenset({Status.PENDING, Status.SCHEDULED})


class Client(Publisher):
    """Submits and steers activities on one queue. The storage stays the caller's to close."""

    def __init__(self, storage: Storage, *, plugins: Iterable[str] | None = None) -> None:
        super().__init__()
        self.storage = checked_storage(storage)
        self._observers = Observers(self._bus, plugins)
        self._results = Results(storage)
        self._submitter = Submitter(storage, self._bus)
        self._commands = Commands(storage, self._bus)
        self.schedules = Schedules(storage, self._submitter, self._results)

    @overload
    async def submit(
        self,
        activity: Activity[In, Out],
        input: In,
        *,
        connection: Any = None,
        **options: Unpack[ActivityOptions],
    ) -> ActivityHandle[Out]: ...
    @overload
    async def submit(
        self,
        activity: Activity[None, Out],
        *,
        connection: Any = None,
        **options: Unpack[ActivityOptions],
    ) -> ActivityHandle[Out]: ...
    async def submit(
        self,
        activity: Activity[Any, Out],
        input: Any = NO_INPUT,
        *,
        connection: Any = None,
        **options: Unpack[ActivityOptions],
    ) -> ActivityHandle[Out]:
        """Store an activity, and return once it is committed.

        With `connection` (on the async `Client` only), an asyncpg connection or an SQLAlchemy async
        session or connection, it is stored in that transaction, and exists only if that commits.
        """
        with prepared(self.storage, self._observers, activity, [input], options) as (new,):
            if connection is None:
                id = await self._submitter.add(new)
            else:
                (id,) = (await self.storage.submit_within(connection, [new])).ids
        return ActivityHandle(self._results, activity, id, id == new.id)

    async def submit_many(
        self,
        activity: Activity[In, Out],
        inputs: Iterable[In],
        *,
        connection: Any = None,
        **options: Unpack[ActivityOptions],
    ) -> list[ActivityHandle[Out]]:
        """Store one activity for each input, all or none. The handles are in the inputs' order."""
        with prepared(self.storage, self._observers, activity, input_list(inputs), options) as new:
            if not new:
                return []
            if connection is None:
                ids = await self._submitter.send(new)
            else:
                ids = (await self.storage.submit_within(connection, new)).ids
        return [
            ActivityHandle(self._results, activity, id, id is own.id or id == own.id)
            for id, own in zip(ids, new, strict=True)
        ]

    def handle(self, activity: Activity[Any, Out], id: UUID | str) -> ActivityHandle[Out]:
        """The handle of an activity that was submitted earlier, by any process."""
        return ActivityHandle(
            self._results, checked_activity(activity), checks.activity_id(id), created=False
        )

    async def signal(self, id: UUID | str, name: str, value: Any = None) -> None:
        """Send a value to `ctx.wait_for_signal(name)`. One that is sent early is kept."""
        name = checks.name("a signal's name", name)
        payload = codec_of(value).encode(value, f"signal {name!r}", self.storage.max_payload_bytes)
        command = Command("signal", checks.activity_id(id), UNFINISHED, name, payload)
        await self._commands.send("signal", command)

    async def cancel(self, id: UUID | str, cascade: bool = True) -> None:
        """Cancel an unfinished activity, and with `cascade` its unfinished descendants."""
        command = Command(
            "cancel_tree" if cascade else "cancel", checks.activity_id(id), UNFINISHED
        )
        await self._commands.send("cancel", command)

    async def retry(self, id: UUID | str) -> None:
        """Give a failed, dead-lettered or cancelled activity a fresh budget of attempts.

        Its successful steps stay. Its recorded failures are cleared, and its failed children are
        retried with it, as is all that was cancelled with it.
        """
        await self._commands.send("retry", Command("retry", checks.activity_id(id), FAILED))

    async def run_now(self, id: UUID | str) -> None:
        """Make a scheduled activity due at once. One that is due keeps its place in line."""
        await self._commands.send(
            "bring forward", Command("reschedule", checks.activity_id(id), _QUEUED)
        )

    async def reschedule(
        self,
        id: UUID | str,
        run_at: datetime | None = None,
        *,
        delay: Duration | None = None,
    ) -> None:
        """Change when a pending or scheduled activity is due."""
        if run_at is None and delay is None:
            raise ConfigurationError("reschedule needs run_at or delay")
        due = Options().overridden({"run_at": run_at, "delay": delay})
        command = Command(
            "reschedule", checks.activity_id(id), _QUEUED, delay=due.delay or 0, run_at=due.run_at
        )
        await self._commands.send("reschedule", command)

    async def set_priority(self, id: UUID | str, priority: Priority) -> None:
        """Change the priority of an unfinished activity, from its next claim on."""
        priority = checks.choice("priority", priority, PRIORITIES)
        command = Command("set_priority", checks.activity_id(id), UNFINISHED, priority)
        await self._commands.send("set the priority of", command)

    async def delete(self, id: UUID | str) -> None:
        """Delete a finished tree, given its root, with all that it owns."""
        await self._commands.delete_tree(checks.activity_id(id))

    async def set_limit(
        self,
        activity: Activity[Any, Any] | str,
        max_concurrent: int | None = None,
        rate: tuple[int, Duration] | None = None,
    ) -> None:
        """Replace a type's limits, for all workers together.

        `rate=(count, per)` allows at most `count` starts in any `per` seconds.
        """
        if max_concurrent is None and rate is None:
            raise ConfigurationError("set_limit needs max_concurrent or rate; or use clear_limit")
        if max_concurrent is not None:
            checks.count("max_concurrent", max_concurrent)
        await self.storage.set_limit(
            type_name(activity), max_concurrent, None if rate is None else checks.rate(rate)
        )

    async def clear_limit(self, activity: Activity[Any, Any] | str) -> None:
        """Remove a type's limits. A pause stays."""
        await self.storage.set_limit(type_name(activity), None, None)

    async def pause(self, activity: Activity[Any, Any] | str | None = None) -> None:
        """Start no more of a type, or of anything on the queue. Running work carries on."""
        await self.storage.set_paused(None if activity is None else type_name(activity), True)

    async def resume(self, activity: Activity[Any, Any] | str | None = None) -> None:
        """Undo the `pause` that had the same argument."""
        await self.storage.set_paused(None if activity is None else type_name(activity), False)

    def observe(self, observer: object) -> None:
        """Add an observer. A client calls only its `on_event`, `around_submit` and `flush`."""
        self._observers.add(observer)

    async def close(self) -> None:
        """Let submits in flight and async listeners finish, then flush the observers."""
        await self._submitter.finish(CLOSE_PATIENCE)
        await self._bus.tasks.wait(CLOSE_PATIENCE)
        self._observers.call("flush")
        await self._observers.tasks.wait(CLOSE_PATIENCE)
        self._observers.abandon()
        self._bus.abandon()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
