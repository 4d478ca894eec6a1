"""What looks past a storage's own queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

from runnerq.data.records import Record
from runnerq.postgres.calls import Calls, Role
from runnerq.postgres.link.hints import Hints
from runnerq.rules import checks

MOST_QUEUES = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueRecord(Record):
    """Counts of activities stop at `MOST`. `queued` is those pending or scheduled."""

    MOST: ClassVar[int] = 1000

    name: str
    queued: int
    running: int
    waiting: int
    dead_letters: int
    workers: int
    paused: bool


class Queues(Role):
    """The database's queues."""

    async def queues(self, *, after: str | None = None, limit: int = 100) -> list[QueueRecord]:
        """A page, by name, of those with an activity, a worker, a schedule, a limit or a reader."""
        if checks.count("limit", limit) > MOST_QUEUES:
            checks.refuse("limit", f"at most {MOST_QUEUES}", limit)
        after = "" if after is None else checks.name("after", after)
        rows = await self._calls.database.fetch("queue_names", after, limit)
        return await self._describe_queues([row["queue"] for row in rows])

    @property
    def _server(self) -> str:
        """Hosts and database, with no login."""
        return self._calls.database.address.name

    def _on_queue(self, queue: str) -> Self:
        """Another queue through this storage's pool, so it is not to be closed. It only polls."""
        database, queue = self._calls.database, checks.name("queue", queue)
        calls = Calls(database, queue, Hints(database, queue, listen=False))
        storage: Any = self
        return cast("Self", type(storage)(calls, storage.max_payload_bytes))

    async def _describe_queues(self, names: Sequence[str]) -> list[QueueRecord]:
        rows = await self._calls.database.fetch("describe_queues", names, QueueRecord.MOST)
        return [QueueRecord(**row) for row in rows]
