"""The events of every process on the queue, in the order in which they are safe to read."""

import asyncio
import logging
from collections.abc import AsyncGenerator

import asyncpg

from runnerq.data.records import SubscriptionRecord
from runnerq.errors import StorageBusyError, StorageUnavailableError, SubscriptionError
from runnerq.events import ActivityEvent
from runnerq.postgres.arguments import SECONDS_FOR_A_TREE
from runnerq.postgres.calls import Calls
from runnerq.postgres.link.address import Connection
from runnerq.postgres.link.database import Row
from runnerq.postgres.link.statements import SQL
from runnerq.postgres.rows import to_event
from runnerq.runtime.tasks import pauses

logger = logging.getLogger("runnerq")
Batches = AsyncGenerator[list[ActivityEvent], None]


class Feed:
    """Durable subscriptions, and a tail for watching."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def subscriptions(self) -> list[SubscriptionRecord]:
        return [SubscriptionRecord(**row) for row in await self._calls.fetch("subscriptions")]

    async def drop_subscription(self, name: str) -> None:
        (row,) = await self._calls.fetch("drop_subscription", name, extra_time=SECONDS_FOR_A_TREE)
        if not row[0]:
            raise SubscriptionError(
                f"queue {self._calls.queue!r} has no subscription named {name!r}"
            )

    async def tail(self, poll_interval: float) -> Batches:
        ((taken, restored_pos),) = await self._calls.database.fetch(
            "start_tail", extra_time=SECONDS_FOR_A_TREE
        )
        yield []
        while True:
            try:
                rows = await self._calls.fetch(
                    "tail", taken, restored_pos, extra_time=SECONDS_FOR_A_TREE
                )
            except (StorageUnavailableError, StorageBusyError) as error:
                logger.debug("the tail will ask again: %r", str(error))
            else:
                taken = rows[0]["taken"]
                if batch := self._events(rows):
                    yield batch
            await asyncio.sleep(poll_interval)

    async def subscribe(self, name: str, batch_size: int, poll_interval: float) -> Batches:
        # A first window can be millions of events, so each failure allows the next try longer.
        timeout = self._calls.database.timeout
        created, waits = False, pauses()
        while True:
            try:
                if not created:  # only once: a reconnect must not bring back what was dropped
                    await self._calls.fetch("create_subscription", name)
                    created = True
                async with self._calls.database.session() as session:
                    id = await self._take_over(session, name, poll_interval)
                    # A lost session loses its acknowledgement too: another may have read on since.
                    done = (0, 0)
                    while True:
                        arguments = (self._calls.queue, name, id, *done, batch_size)
                        try:
                            rows = await session.fetch(
                                SQL["next_batch"], *arguments, timeout=timeout
                            )
                        except asyncpg.NoDataFoundError:
                            raise _dropped(name) from None
                        timeout, waits = self._calls.database.timeout, pauses()
                        if not rows:
                            await asyncio.sleep(poll_interval)
                            continue
                        done = (rows[0]["place"], rows[-1]["place"])
                        if batch := self._events(rows):
                            yield batch
            except (StorageUnavailableError, StorageBusyError) as error:
                logger.warning("subscription %r will reconnect: %r", name, str(error))
                timeout = min(timeout * 2, 10 * SECONDS_FOR_A_TREE)
                await asyncio.sleep(next(waits))

    async def _take_over(self, session: Connection, name: str, poll_interval: float) -> int:
        """Become the name's one consumer. The lock goes with the session, even after SIGKILL."""
        timeout = self._calls.database.timeout
        await session.execute(SQL["prepare_consumer"], timeout=timeout)
        while True:
            row = await session.fetchrow(
                SQL["lock_subscription"], self._calls.queue, name, timeout=timeout
            )
            if row is None:
                raise _dropped(name)
            if row["restored"]:
                raise SubscriptionError(
                    f"subscription {name!r} cannot resume: its cursor is made of the transaction "
                    "ids of the cluster that this database was restored or upgraded from. No event "
                    "is lost. Subscribe under a new name, which reads from the oldest event kept, "
                    "and then drop this one"
                )
            if row["locked"]:
                return int(row["id"])
            await asyncio.sleep(poll_interval)

    def _events(self, rows: list[Row]) -> list[ActivityEvent]:
        return [to_event(row, self._calls.queue) for row in rows if row["name"] is not None]


def _dropped(name: str) -> SubscriptionError:
    return SubscriptionError(
        f"subscription {name!r} was dropped: subscribe again to read from the oldest event kept"
    )
