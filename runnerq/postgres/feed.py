"""The events of every process on the queue, in the order in which they are safe to read."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator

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

# Seconds past its next poll at which the server ends the session of a consumer that has caught up.
IDLE_PATIENCE = 25.0


class Feed:
    """Durable subscriptions, and a tail for watching."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._closed_sessions: set[int] = set()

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
        # A slow link may need longer for a batch, so each failure allows the next try longer.
        timeout = self._calls.database.timeout
        created, waits = False, pauses()
        while True:
            try:
                while not created:  # only once: a reconnect must not bring back what was dropped
                    ((created,),) = await self._calls.fetch("create_subscription", name)
                async with self._session() as session:
                    id = await self._take_over(session, name, poll_interval)
                    # A lost session loses its acknowledgement too: another may have read on since.
                    done, idle = (0, 0), False
                    while True:
                        rows = await self._next_batch(session, name, id, done, batch_size, timeout)
                        timeout, waits = self._calls.database.timeout, pauses()
                        if idle != (not rows):
                            # With a batch in hand, a consumer may be silent for any time.
                            idle = not rows
                            silence = poll_interval + IDLE_PATIENCE if idle else 0
                            await session.execute(SQL["limit_silence"], silence, timeout=timeout)
                        if idle:
                            await asyncio.sleep(poll_interval)
                            continue
                        done = (rows[0]["place"], rows[-1]["place"])
                        if batch := self._events(rows):
                            yield batch
            except (StorageUnavailableError, StorageBusyError) as error:
                logger.warning("subscription %r will reconnect: %r", name, str(error))
                timeout = min(timeout * 2, 10 * SECONDS_FOR_A_TREE)
                await asyncio.sleep(next(waits))

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[Connection]:
        """It ends those that were closed before it, in case a proxy has kept their other end."""
        timeout, mark = self._calls.database.timeout, secrets.randbits(63)
        async with self._calls.database.session() as session:
            if closed := list(self._closed_sessions):
                # A role that was set after the login may not be allowed to.
                with contextlib.suppress(asyncpg.InsufficientPrivilegeError):
                    await session.execute(SQL["end_sessions"], closed, timeout=timeout)
                self._closed_sessions.difference_update(closed)
            try:
                await session.execute(SQL["prepare_consumer"], mark, timeout=timeout)
                yield session
            finally:
                self._closed_sessions.add(mark)

    async def _take_over(self, session: Connection, name: str, poll_interval: float) -> int:
        """Become the name's one consumer. The lock goes with the session, even after SIGKILL."""
        timeout = self._calls.database.timeout
        while True:
            row = await session.fetchrow(
                SQL["lock_subscription"], self._calls.queue, name, timeout=timeout
            )
            if row is None:
                raise _dropped(name)
            if row["locked"]:
                return int(row["id"])
            await asyncio.sleep(poll_interval)

    async def _next_batch(
        self,
        session: Connection,
        name: str,
        id: int,
        done: tuple[int, int],
        size: int,
        timeout: float,
    ) -> list[Row]:
        arguments = (self._calls.queue, name, id, *done, size)
        try:
            return await session.fetch(SQL["next_batch"], *arguments, timeout=timeout)
        except asyncpg.NoDataFoundError:
            raise _dropped(name) from None
        except asyncpg.ObjectNotInPrerequisiteStateError:
            raise SubscriptionError(
                f"subscription {name!r} cannot resume: its cursor is made of the transaction "
                "ids of the cluster that this database was restored or upgraded from. No event "
                "is lost. Subscribe under a new name, which reads from the oldest event kept, "
                "and then drop this one"
            ) from None

    def _events(self, rows: list[Row]) -> list[ActivityEvent]:
        return [to_event(row, self._calls.queue) for row in rows if row["name"] is not None]


def _dropped(name: str) -> SubscriptionError:
    return SubscriptionError(
        f"subscription {name!r} was dropped: subscribe again to read from the oldest event kept"
    )
