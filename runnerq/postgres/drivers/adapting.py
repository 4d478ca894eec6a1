"""Choosing a connection's adapter, by its shape, so that no driver is imported to find out."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from runnerq.errors import ConfigurationError
from runnerq.postgres.drivers.base import AsyncDriver, BlockingDriver
from runnerq.postgres.drivers.for_asyncpg import Asyncpg
from runnerq.postgres.drivers.for_django import Django
from runnerq.postgres.drivers.for_psycopg import AsyncPsycopg, Psycopg, Psycopg2
from runnerq.postgres.drivers.for_sqlalchemy import AsyncSQLAlchemy, SQLAlchemy
from runnerq.runtime.errands import Lent

Value = TypeVar("Value")

_ASYNC_KINDS = (
    "an asyncpg connection, a psycopg AsyncConnection, or an SQLAlchemy AsyncSession or "
    "AsyncConnection"
)
_BLOCKING_KINDS = (
    "a psycopg or psycopg2 connection, Django's connection, or an SQLAlchemy Session or Connection"
)


def blocking_driver(connection: Any) -> BlockingDriver:
    driver = _adapter(connection)
    if not isinstance(driver, BlockingDriver):
        raise ConfigurationError(
            f"connection must be {_BLOCKING_KINDS}, not a {type(connection).__name__}. "
            f"Client and ctx.run take {_ASYNC_KINDS}"
        )
    return driver


def async_driver(connection: Any) -> AsyncDriver:
    if isinstance(connection, Lent):
        return _InOwnersThread(connection)
    driver = _adapter(connection)
    if not isinstance(driver, AsyncDriver):
        # The type alone is named, because a likely mistake is a DSN with a password in it.
        raise ConfigurationError(
            f"connection must be {_ASYNC_KINDS}, not a {type(connection).__name__}. "
            f"SyncClient and ctx.sync.run take {_BLOCKING_KINDS}, "
            "and such a step's function must be a plain def"
        )
    return driver


async def joined(connection: Any) -> AsyncDriver:
    """The adapter of a connection whose next statement will be part of a transaction."""
    driver = async_driver(connection)
    adapted = isinstance(connection, Lent) and isinstance(connection.connection, BlockingDriver)
    if not adapted and await driver.autocommits():
        raise ConfigurationError(
            "connection has no open transaction, so this could not be rolled back: use it inside "
            "`connection.transaction()` or Django's `transaction.atomic()`, or turn autocommit off"
        )
    return driver


def sqlstate(error: BaseException) -> str | None:
    """The server's code, from any driver's error or from a framework's wrapper around one."""
    for each in (error, error.__cause__):
        if code := getattr(each, "sqlstate", None) or getattr(each, "pgcode", None):
            return str(code)
    return None


def _adapter(connection: Any) -> BlockingDriver | AsyncDriver | None:
    if isinstance(connection, BlockingDriver):
        return connection
    awaited = inspect.iscoroutinefunction(getattr(connection, "commit", None))
    if hasattr(connection, "is_in_transaction"):
        return Asyncpg(connection)
    if hasattr(connection, "in_atomic_block"):
        if connection.vendor != "postgresql":
            raise ConfigurationError(f"connection must be to PostgreSQL, not {connection.vendor}")
        return Django(connection)
    if hasattr(connection, "begin_nested"):
        return AsyncSQLAlchemy(connection) if awaited else SQLAlchemy(connection)
    if hasattr(connection, "pgconn"):
        return AsyncPsycopg(connection) if awaited else Psycopg(connection)
    if hasattr(connection, "get_transaction_status"):
        return Psycopg2(connection)
    return None


class _InOwnersThread(AsyncDriver):
    """Even choosing the adapter is the owner's to do: a proxy may stand for one in each thread."""

    _connection: Lent

    @functools.cached_property
    def _driver(self) -> BlockingDriver:
        return blocking_driver(self._connection.connection)

    async def fetch(self, statement: str, *arguments: object) -> Sequence[Any]:
        return await self._ask(lambda driver: driver.fetch(statement, *arguments))

    async def autocommits(self) -> bool:
        return await self._ask(lambda driver: driver.autocommits())

    async def in_transaction(self) -> bool:
        return await self._ask(lambda driver: driver.in_transaction())

    async def resolved(self) -> object:
        return await self._ask(lambda driver: driver.resolved())

    async def is_closed(self) -> bool:
        return await self._ask(lambda driver: driver.is_closed())

    async def flush(self) -> None:
        await self._ask(lambda driver: driver.flush())

    async def begin(self) -> None:
        await self._ask(lambda driver: driver.begin())

    async def _commit(self) -> None:
        await self._ask(lambda driver: driver.commit())

    async def _roll_back(self) -> None:
        await self._ask(lambda driver: driver.roll_back())

    async def _ask(self, errand: Callable[[BlockingDriver], Value]) -> Value:
        return await self._connection.owner.run(lambda: errand(self._driver))
