"""Waiting for results outside a handler: one query serves all the waiters of a client."""

import asyncio
import time
from collections.abc import Collection
from uuid import UUID

from runnerq.data.records import FINISHED
from runnerq.errors import ActivityNotFoundError, StorageBusyError, StorageUnavailableError
from runnerq.runtime.tasks import Bell, Tasks
from runnerq.storage.batching import MAX_BATCH_ITEMS
from runnerq.storage.messages import Standing
from runnerq.storage.protocol import QueueStorage

POLL_INTERVAL = 1.0


class Results:
    """Looks when a hint says so, and every second in case the hint was lost."""

    def __init__(self, storage: QueueStorage) -> None:
        self.storage = storage
        self._waiters: dict[str, set[asyncio.Future[Standing]]] = {}
        self._due: set[str] = set()
        self._all_due = False
        self._bell = Bell()
        self._tasks = Tasks()
        self._watching = False

    async def finished(self, id: UUID, timeout: float | None) -> Standing:
        if timeout == 0:
            standing = (await self.storage.load_standings([id])).get(id)
            if standing is None:
                raise ActivityNotFoundError(id, self.storage.queue)
            if standing.status not in FINISHED:
                raise still_running(id, timeout)
            return standing
        key = str(id)
        waiter: asyncio.Future[Standing] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(key, set()).add(waiter)
        self._hinted([key])
        if not self._watching:
            self._watching = True
            self._tasks.start(self._watch())
        try:
            async with asyncio.timeout(timeout):
                return await waiter
        except TimeoutError:
            raise still_running(id, timeout) from None
        finally:
            self._waiters[key].discard(waiter)
            if not self._waiters[key]:
                del self._waiters[key]
            if not self._waiters:
                self._bell.ring()

    def _hinted(self, ids: Collection[str] | None) -> None:
        if ids is None:
            self._all_due = True
        else:
            self._due.update(id for id in ids if id in self._waiters)
        if self._due or self._all_due:
            self._bell.ring()

    async def _watch(self) -> None:
        unwatch = self.storage.watch("finished", self._hinted)
        poll_at = time.monotonic() + POLL_INTERVAL
        try:
            while self._waiters:
                began = time.monotonic()
                if self._all_due or began >= poll_at:
                    self._due.update(self._waiters)
                    self._all_due, poll_at = False, began + POLL_INTERVAL
                due, self._due = list(self._due), set()
                for start in range(0, len(due), MAX_BATCH_ITEMS):
                    await self._look(due[start : start + MAX_BATCH_ITEMS])
                if len(due) > MAX_BATCH_ITEMS // 10:
                    # With many waiters, looking takes a bounded share of the database's time.
                    await asyncio.sleep(min(2 * (time.monotonic() - began), POLL_INTERVAL))
                await self._bell.wait(poll_at - time.monotonic())
        finally:
            self._watching = False
            unwatch()

    async def _look(self, keys: list[str]) -> None:
        ids = [UUID(key) for key in keys]
        try:
            standings = await self.storage.load_standings(ids)
        except (StorageUnavailableError, StorageBusyError):
            return  # the next poll asks again
        except Exception as error:
            for key in keys:
                self._answer(key, error)
            return
        for key, id in zip(keys, ids, strict=True):
            if (standing := standings.get(id)) is None:
                self._answer(key, ActivityNotFoundError(id, self.storage.queue))
            elif standing.status in FINISHED:
                self._answer(key, standing)

    def _answer(self, key: str, answer: Standing | Exception) -> None:
        for waiter in self._waiters.get(key, ()):
            if waiter.done():
                continue
            if isinstance(answer, Exception):
                waiter.set_exception(answer)
            else:
                waiter.set_result(answer)


def still_running(id: UUID, timeout: float | None) -> TimeoutError:
    return TimeoutError(f"activity {id} did not finish within {timeout:g} s; it carries on")
