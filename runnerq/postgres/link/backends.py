"""Asking the server about a link's backend, and ending it, over a connection outside the pool."""

import asyncio
import contextlib
import enum
import time
from collections.abc import AsyncIterator

import asyncpg

from runnerq.errors import RunnerQError
from runnerq.postgres.link.address import DRIVER_ERRORS, Address
from runnerq.postgres.link.connection import Link
from runnerq.postgres.link.statements import SQL
from runnerq.postgres.link.url import Host
from runnerq.runtime.tasks import Tasks, pauses

# How long the pool keeps the place of a backend that is being ended, and how long we keep trying.
ENDING_TAKES = 1.0
ENDING_PATIENCE = 120.0
CLOSE_TIMEOUT = 0.25


class Doing(enum.Enum):
    """What the server is doing for a statement."""

    WORKING = "working"
    # It waits for a lock, or the server is there but cannot say.
    UNSURE = "unsure"
    # It has no statement, or waits for the network or a standby, or the server is out of reach.
    NOTHING = "nothing"


class Backends:
    """It has at most one connection to each host, and only while it asks."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._turns: dict[Host, asyncio.Lock] = {}
        self._to_end: dict[Host, dict[str, asyncio.Future[None]]] = {}
        self._reached_at: dict[Host, float] = {}
        self._tasks = Tasks()
        self._closed = False

    async def doing(self, link: Link) -> Doing:
        lately = time.monotonic() - self._timeout
        try:
            async with asyncio.timeout(self._timeout), self._aside(link.host) as aside:
                return Doing(await aside.fetchval(SQL["backend_doing"], link.tag))
        except (RunnerQError, *DRIVER_ERRORS) as error:
            # A full server refuses us, and a full pooler lets us in and keeps us waiting.
            refused = isinstance(error, asyncpg.PostgresError | RunnerQError)
            is_there = refused or self._reached_at.get(link.host, lately) > lately
            return Doing.UNSURE if is_there else Doing.NOTHING

    def end(self, link: Link) -> asyncio.Future[None]:
        """End the backend if it still runs the link's statement. The future is done within 1 s.

        It is terminated, and not just cancelled: a commit whose wait for a standby is cancelled
        reports success.
        """
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[None] = loop.create_future()
        if self._closed:
            ended.cancel()
            return ended
        loop.call_later(ENDING_TAKES, ended.cancel)
        if link.host not in self._to_end:
            self._to_end[link.host] = {}
            self._tasks.start(self._end_all(link.host))
        self._to_end[link.host][link.tag] = ended
        return ended

    async def close(self) -> None:
        self._closed = True
        try:
            await self._tasks.wait(CLOSE_TIMEOUT)
        finally:
            self._tasks.cancel()
        await self._tasks.wait(CLOSE_TIMEOUT)

    async def _end_all(self, host: Host) -> None:
        left, waits = self._to_end[host], pauses()
        give_up_at = time.monotonic() + ENDING_PATIENCE
        try:
            while left and time.monotonic() < give_up_at:
                try:
                    async with self._aside(host) as aside:
                        tags = list(left)
                        await aside.execute(SQL["end_backends"], tags, timeout=self._timeout)
                except (RunnerQError, *DRIVER_ERRORS):
                    for ended in left.values():
                        ended.cancel()
                    if self._closed:
                        return
                    await asyncio.sleep(next(waits))
                else:
                    for tag in tags:
                        left.pop(tag).cancel()
                    give_up_at = time.monotonic() + ENDING_PATIENCE
        finally:
            del self._to_end[host]

    @contextlib.asynccontextmanager
    async def _aside(self, host: Host) -> AsyncIterator[Link]:
        async with self._turns.setdefault(host, asyncio.Lock()):
            aside = await self._address.connect_to(host)
            self._reached_at[host] = time.monotonic()
            try:
                yield aside
            finally:
                aside.terminate()
