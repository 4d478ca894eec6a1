"""Submits and commands."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from runnerq.data.records import Status
from runnerq.events import ActivityCancelled
from runnerq.postgres.arguments import (
    SECONDS_FOR_A_TREE,
    activity_columns,
    time_to_store,
)
from runnerq.postgres.calls import Role, to_submitted
from runnerq.postgres.transactions import submit_in_transaction
from runnerq.storage.messages import (
    Command,
    Commanded,
    KeptBecause,
    NewActivity,
    Submitted,
    Write,
)


class ForClients(Role):
    """See `ClientStorage` for what each of these promises."""

    async def submit(
        self, write: Write, activities: Sequence[NewActivity], *, announce: bool = True
    ) -> Submitted:
        reply = await self._calls.write(
            "submit",
            write,
            *activity_columns(activities),
            announce,
            extra_time=time_to_store(activities),
        )
        if not announce:
            self._calls.hints.send("work", {activity.type for activity in activities})
        return to_submitted(activities, reply)

    async def submit_within(self, connection: Any, activities: Sequence[NewActivity]) -> Submitted:
        reply = await submit_in_transaction(
            connection, self._calls.queue, self._calls.hints, activities
        )
        return to_submitted(activities, reply)

    async def command(self, write: Write, command: Command) -> Commanded:
        reply = await self._calls.write(
            "command",
            write,
            command.name,
            command.id,
            list(command.allowed),
            command.argument,
            command.payload,
            command.delay,
            command.run_at,
            extra_time=SECONDS_FOR_A_TREE if command.name in ("cancel_tree", "retry") else 0,
        )
        cancelled = [e.activity_id for e in reply.events if isinstance(e, ActivityCancelled)]
        self._calls.hints.send("cancel", cancelled)
        status = reply.answer.get("status")
        return Commanded(reply.answer["done"], status and Status(status), reply.events)

    async def delete_tree(self, write: Write, root_id: UUID) -> KeptBecause | None:
        (row,) = await self._calls.call(
            "delete_tree", write, root_id, extra_time=SECONDS_FOR_A_TREE
        )
        kept_because: KeptBecause | None = row[0]
        return kept_because

    async def set_limit(
        self, type: str, max_concurrent: int | None, rate: tuple[int, float] | None
    ) -> None:
        await self._calls.fetch(
            "configure_limit", type, True, None, max_concurrent, *rate or (None, None)
        )
        self._calls.hints.send("work", [type])

    async def set_paused(self, type: str | None, paused: bool) -> None:
        await self._calls.fetch("configure_limit", type or "", False, paused, None, None, None)
        self._calls.hints.send("work", [type] if type else None)
