"""Reading what handlers emit."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Collection, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

from runnerq.activities.payloads import Codec
from runnerq.activities.results import POLL_INTERVAL
from runnerq.data.records import FINISHED, Record
from runnerq.errors import ActivityNotFoundError, StorageBusyError, StorageUnavailableError
from runnerq.runtime.tasks import Bell, pauses
from runnerq.storage.messages import StreamPage
from runnerq.storage.protocol import QueueStorage

Value_co = TypeVar("Value_co", covariant=True)

PAGE = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamItem(Record, Generic[Value_co]):
    """One emitted value. Pass its `offset` as `after` to go on from it.

    When a `step` is repeated, or a replay emits something else outside any step, `attempt` rises.
    The earlier items of that step are then void.
    """

    offset: int
    value: Value_co
    step: str | None
    attempt: int
    generation: int


class Streams:
    """Readers look when a hint says so, and every second in case the hint was lost."""

    def __init__(self, storage: QueueStorage) -> None:
        self._storage = storage
        self._bells: dict[str, set[Bell]] = {}
        self._unwatch = contextlib.ExitStack()

    async def follow(
        self, id: UUID, name: str, codec: Codec, after: int
    ) -> AsyncGenerator[StreamItem[Any], None]:
        with self._hints(str(id)) as bell:
            while True:
                page = await self._read_patiently(id, name, after)
                for offset, data, step, attempt, generation in page.items:
                    value = codec.decode(data, f"item {offset} of stream {name!r}")
                    yield StreamItem(
                        offset=offset,
                        value=value,
                        step=step,
                        attempt=attempt,
                        generation=generation,
                    )
                    after = offset
                if page.cut_short:
                    continue
                if page.status in FINISHED:
                    return
                await bell.wait(POLL_INTERVAL)

    async def latest(self, id: UUID, name: str) -> str | None:
        items = (await self._read(id, name, None)).items
        return items[-1].data if items else None

    async def _read(self, id: UUID, name: str, after: int | None) -> StreamPage:
        page = await self._storage.read_stream(id, name, after, PAGE)
        if page is None:
            raise ActivityNotFoundError(id, self._storage.queue)
        return page

    async def _read_patiently(self, id: UUID, name: str, after: int) -> StreamPage:
        waits = pauses()
        while True:
            try:
                return await self._read(id, name, after)
            except (StorageUnavailableError, StorageBusyError):
                await asyncio.sleep(next(waits))

    @contextlib.contextmanager
    def _hints(self, key: str) -> Iterator[Bell]:
        if not self._bells:
            self._unwatch.callback(self._storage.watch("stream", self._hinted))
            self._unwatch.callback(self._storage.watch("finished", self._hinted))
        self._bells.setdefault(key, set()).add(bell := Bell())
        try:
            yield bell
        finally:
            self._bells[key].remove(bell)
            if not self._bells[key]:
                del self._bells[key]
            if not self._bells:
                self._unwatch.close()

    def _hinted(self, ids: Collection[str] | None) -> None:
        for key in self._bells if ids is None else ids:
            for bell in self._bells.get(key, ()):
                bell.ring()
