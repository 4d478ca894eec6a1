"""Running statements: each has a deadline, and each failure says whether it may have run."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator
from typing import Self, TypeAlias

import asyncpg

from runnerq.errors import ConfigurationError, StorageUnavailableError
from runnerq.postgres.link.address import DRIVER_ERRORS, Address, Connection
from runnerq.postgres.link.pool import Pool
from runnerq.postgres.link.statements import SQL

__all__ = ["Address", "Connection", "Database", "Row"]

Row: TypeAlias = asyncpg.Record

CLOSE_TIMEOUT = 1.0
DEADLOCK_RETRIES = 8


class Database:
    """A pool that runs the named statements of one queue."""

    def __init__(
        self, address: Address, direct: Address | None, pool: Pool, timeout: float
    ) -> None:
        self.address = address
        self.timeout = timeout
        self._direct = direct
        self._sessions: set[Connection] = set()
        self._pool = pool

    @classmethod
    async def open(
        cls, address: Address, direct: Address | None, size: int, timeout: float
    ) -> Self:
        return cls(address, direct, Pool(address, size, await address.connect()), timeout)

    async def fetch(self, statement: str, *arguments: object, extra_time: float = 0) -> list[Row]:
        """Run one statement as one transaction. `extra_time` allows for a large one."""
        retries = 0
        while True:
            try:
                return await self._fetch(statement, arguments, self.timeout + extra_time)
            except (asyncpg.DeadlockDetectedError, asyncpg.SerializationError) as error:
                retries += 1
                if retries > DEADLOCK_RETRIES:
                    raise self.address.explain(error) from None
            except DRIVER_ERRORS as error:
                explained = self.address.explain(error)
                if isinstance(explained, StorageUnavailableError):
                    # What silenced one link has probably silenced the idle ones too.
                    self._pool.drop_idle()
                raise explained from None
            await asyncio.sleep(random.uniform(0, 0.002 * retries))

    @contextlib.asynccontextmanager
    async def session(self) -> AsyncIterator[Connection]:
        """A connection of its own, for what must last longer than a statement."""
        self._pool.check_open()
        if self._direct is None:
            raise ConfigurationError(
                "a subscription holds a session lock, which a pooler cannot carry: "
                "connect with listen_dsn, the database's direct address"
            )
        connection = await self._direct.connect()
        self._sessions.add(connection)
        try:
            self._pool.check_open()
            yield connection
        except DRIVER_ERRORS as error:
            raise self._direct.explain(error) from None
        finally:
            self._sessions.discard(connection)
            connection.terminate()

    async def close(self) -> None:
        for connection in self._sessions:
            connection.terminate()
        await self._pool.close(CLOSE_TIMEOUT)

    async def _fetch(
        self, statement: str, arguments: tuple[object, ...], timeout: float
    ) -> list[Row]:
        # Leases must not run out behind writes that are waiting for somebody's lock.
        connection = await self._pool.acquire(timeout, urgent=statement == "heartbeat")
        try:
            return await connection.fetch(SQL[statement], *arguments, timeout=timeout)
        except BaseException as error:
            if isinstance(error, AttributeError) and connection.is_closed():
                # What asyncpg raises if it is terminated between preparing and executing.
                raise ConnectionAbortedError("the connection was closed") from None
            # Only the server's own refusal leaves a link in a known state. After anything else
            # asyncpg would wait for a cancel to be confirmed, for ever on a silent network.
            if getattr(error, "severity_en", None) != "ERROR":
                connection.terminate()
            raise
        finally:
            self._pool.release(connection)
