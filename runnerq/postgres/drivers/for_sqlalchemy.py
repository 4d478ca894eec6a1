"""SQLAlchemy's sessions, scoped or not, and its connections.

It begins a transaction lazily, and commits only one that it knows of, so these begin it first.
"""

from collections.abc import Sequence
from typing import Any

from runnerq.errors import ConfigurationError
from runnerq.postgres.drivers.base import AsyncDriver, BlockingDriver
from runnerq.postgres.drivers.for_asyncpg import UncachedAsyncpg
from runnerq.postgres.drivers.for_psycopg import AsyncPsycopg, psycopg_driver
from runnerq.postgres.drivers.text import Row
from runnerq.postgres.link.statements import SQL


class SQLAlchemy(BlockingDriver):
    """`Session` or `Connection`."""

    def fetch(self, statement: str, *arguments: object) -> list[Row]:
        return self._beneath().fetch(statement, *arguments)

    def autocommits(self) -> bool:
        return self._beneath().autocommits()

    def in_transaction(self) -> bool:
        return _in_transaction(self._connection)

    def resolved(self) -> object:
        return _unscoped(self._connection)

    def transaction(self) -> Any:
        return self._connection.begin()

    def flush(self) -> None:
        if _is_session(self._connection):
            self._connection.flush()

    def _beneath(self) -> BlockingDriver:
        unit = self._connection
        connection = unit.connection() if _is_session(unit) else unit
        _check_dialect(connection, "psycopg", "psycopg2")
        if not connection.in_transaction():
            connection.begin()
        return psycopg_driver(connection.connection.driver_connection)


class AsyncSQLAlchemy(AsyncDriver):
    """`AsyncSession` or `AsyncConnection`."""

    async def fetch(self, statement: str, *arguments: object) -> Sequence[Any]:
        return await (await self._beneath()).fetch(statement, *arguments)

    async def autocommits(self) -> bool:
        return await (await self._beneath()).autocommits()

    async def in_transaction(self) -> bool:
        return _in_transaction(self._connection)

    async def resolved(self) -> object:
        return _unscoped(self._connection)

    def transaction(self) -> Any:
        return self._connection.begin()

    async def flush(self) -> None:
        if _is_session(self._connection):
            await self._connection.flush()

    async def _beneath(self) -> AsyncDriver:
        unit = self._connection
        connection = await unit.connection() if _is_session(unit) else unit
        _check_dialect(connection, "asyncpg", "psycopg")
        if not connection.in_transaction():
            await connection.begin()
        driver = (await connection.get_raw_connection()).driver_connection
        if connection.dialect.driver == "psycopg":
            return AsyncPsycopg(driver)
        if not driver.is_in_transaction():  # BEGIN goes only with SQLAlchemy's first statement
            await connection.exec_driver_sql(SQL["ping"])
        return UncachedAsyncpg(driver)


def _is_session(unit: Any) -> bool:
    return hasattr(unit, "get_bind")


def _unscoped(unit: Any) -> Any:
    return unit() if callable(unit) else unit


def _in_transaction(unit: Any) -> bool:
    """A session joins the transaction of a connection that it is bound to, and never commits it."""
    unit = _unscoped(unit)
    owners: tuple[Any, ...] = (unit, getattr(unit, "bind", None))
    return any(each.in_transaction() for each in owners if hasattr(each, "in_transaction"))


def _check_dialect(connection: Any, *drivers: str) -> None:
    dialect = connection.dialect
    if dialect.driver not in drivers:
        raise ConfigurationError(
            f"connection must use PostgreSQL through {' or '.join(drivers)}, "
            f"not {dialect.name} through {dialect.driver}"
        )
