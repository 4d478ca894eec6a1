"""Reading whether activities' keys keep them from starting."""

from collections.abc import Sequence
from uuid import UUID

from runnerq.data.holds import HoldRecord
from runnerq.postgres.calls import Role


class ForHolds(Role):
    """What the console's diagnosis knows of keys."""

    async def holds(self, ids: Sequence[UUID] | None = None) -> list[HoldRecord]:
        """How those of these activities stand that are queued and have a key.

        With no `ids`, it takes the one of each type that has been due the longest.
        """
        if ids is None:
            ids = [row["id"] for row in await self._calls.fetch("oldest_with_keys")]
        rows = await self._calls.fetch("key_holds", list(ids)) if ids else []
        return [HoldRecord(**row) for row in rows]
