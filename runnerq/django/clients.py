"""`client` and `aclient`. Callers have a connection each, so no statement serves two of them."""

import asyncio
import atexit
import functools
import math
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, cast
from uuid import UUID

from runnerq.activities.payloads import Codec
from runnerq.activities.results import Results, still_running
from runnerq.activities.streams import StreamItem, Streams
from runnerq.client.client import Client
from runnerq.client.submitting import Submitter
from runnerq.data.records import FINISHED
from runnerq.django import conf
from runnerq.django.conf import Conf
from runnerq.django.storage import Caller, DjangoStorage, between_looks, blocked_caller
from runnerq.errors import ActivityNotFoundError, ConfigurationError
from runnerq.runtime.errands import Errands
from runnerq.storage.messages import NewActivity, Standing, StreamPage
from runnerq.sync import SyncClient
from runnerq.sync.bridge import Bridge
from runnerq.sync.loop_thread import Value, this_process
from runnerq.sync.schedules import SyncSchedules
from runnerq.sync.session import Session


class DjangoClient(Client):
    """A `Client` on the connection that Django's async ORM uses."""

    storage: DjangoStorage

    def __init__(self, chosen: Conf) -> None:
        super().__init__(DjangoStorage(chosen))
        self._conf = chosen
        self._submitter = _Unbatched(self.storage, self._bus)
        self._access.results = _OwnResults(self.storage)
        self._access.streams = _OwnStreams(self.storage)

    def using(self, queue: str) -> "DjangoClient":
        """The client of another queue."""
        return async_client(replace(self._conf, queue=queue))


class DjangoSyncClient(SyncClient):
    """A `SyncClient` on the calling thread's Django connection."""

    def __init__(self, chosen: Conf) -> None:
        async def connect(cleanup: AsyncExitStack) -> Client:
            return await cleanup.enter_async_context(DjangoClient(chosen))

        self._conf = chosen
        self._bridge = _Bridge(connect)
        self.schedules = SyncSchedules(self._bridge)
        atexit.register(self._bridge.close)

    def using(self, queue: str) -> "DjangoSyncClient":
        """The client of another queue."""
        return sync_client(replace(self._conf, queue=queue))

    def close(self) -> None:
        """It holds no connection and the whole project shares it, so this does nothing."""


class _Unbatched(Submitter):
    def add(self, new: NewActivity) -> asyncio.Future[UUID]:
        async def send() -> UUID:
            return (await self.send([new]))[0]

        return asyncio.ensure_future(send())


class _OwnResults(Results):
    storage: DjangoStorage

    async def finished(self, id: UUID, timeout: float | None) -> Standing:
        give_up_at = time.monotonic() + (math.inf if timeout is None else timeout)
        pauses = between_looks()
        standing = await self._look_at(id)
        if standing.status not in FINISHED and timeout != 0:
            await _check_committed(self.storage, id)
        while standing.status not in FINISHED:
            if (left := give_up_at - time.monotonic()) <= 0:
                raise still_running(id, timeout)
            await asyncio.sleep(min(next(pauses), left))
            standing = await self._look_at(id)
        return standing

    async def _look_at(self, id: UUID) -> Standing:
        if (standing := (await self.storage.load_standings([id])).get(id)) is None:
            raise ActivityNotFoundError(id, self.storage.queue)
        return standing


class _OwnStreams(Streams):
    def follow(
        self, id: UUID, name: str, codec: Codec, after: int
    ) -> AsyncGenerator[StreamItem[Any], None]:
        return _Reader(self._storage).follow(id, name, codec, after)


class _Reader(Streams):
    _storage: DjangoStorage

    async def _read_patiently(self, id: UUID, name: str, after: int) -> StreamPage:
        page = await self._read(id, name, after)
        if not page.items and page.status not in FINISHED:
            await _check_committed(self._storage, id)
        return page


async def _check_committed(storage: DjangoStorage, id: UUID) -> None:
    if await storage.is_uncommitted(id):
        raise ConfigurationError(
            f"activity {id} was submitted or changed in this transaction, which no worker can see "
            "yet: wait for it after the commit, or in a test call drain() first"
        )


class _Session(Session):
    # One for each thread and not for each call, since a stream's task outlives the call.
    _threads = threading.local()

    def call(
        self,
        work: Callable[[Client], Awaitable[Value]],
        writes: bool,
        errands: Errands | None = None,
    ) -> Value:
        caller = vars(self._threads).setdefault("caller", Caller())
        caller.errands = errands or Errands()
        before = blocked_caller.set(caller)
        try:
            return super().call(work, writes, caller.errands)
        finally:
            blocked_caller.reset(before)


class _Bridge(Bridge):
    def session(self) -> Session:
        process = this_process()
        return self._sessions.get(process) or self._sessions.setdefault(
            process, _Session(self._connect_and_attach)
        )


async_client = functools.cache(DjangoClient)
sync_client = functools.cache(DjangoSyncClient)


class _Configured:
    """Stands for the client that the settings ask for, which are not loaded at import."""

    def __init__(self, client_for: Callable[[Conf], object]) -> None:
        self._client_for = client_for

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._client_for(conf.current()), name)


client = cast(DjangoSyncClient, _Configured(sync_client))
aclient = cast(DjangoClient, _Configured(async_client))
