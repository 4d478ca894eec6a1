"""psycopg 3 and 2. Each statement has a plain cursor of its own, and is never prepared."""

from typing import Any

from runnerq.postgres.drivers.base import AsyncDriver, BlockingDriver
from runnerq.postgres.drivers.text import READERS, Row, for_psycopg, to_rows

_IDLE = 0  # libpq's status outside a transaction


class _EitherPsycopg(BlockingDriver):
    def autocommits(self) -> bool:
        return _autocommits(self._connection)

    def in_transaction(self) -> bool:
        return _in_transaction(self._connection)

    def is_closed(self) -> bool:
        return bool(self._connection.closed)


class Psycopg(_EitherPsycopg):
    """`psycopg.Connection`."""

    def fetch(self, statement: str, *arguments: object) -> list[Row]:
        from psycopg import Cursor

        with _text_cursor(Cursor, self._connection) as cursor:
            cursor.execute(*for_psycopg(statement, arguments), prepare=False)
            if cursor.pgresult and not cursor.description:  # in a pipeline, neither has come yet
                return []
            texts = cursor.fetchall()
            return to_rows(cursor.description, texts)

    def transaction(self) -> Any:
        return self._connection.transaction()


class AsyncPsycopg(AsyncDriver):
    """`psycopg.AsyncConnection`."""

    async def fetch(self, statement: str, *arguments: object) -> list[Row]:
        from psycopg import AsyncCursor

        async with _text_cursor(AsyncCursor, self._connection) as cursor:
            await cursor.execute(*for_psycopg(statement, arguments), prepare=False)
            texts = await cursor.fetchall()
            return to_rows(cursor.description, texts)

    async def autocommits(self) -> bool:
        return _autocommits(self._connection)

    async def in_transaction(self) -> bool:
        return _in_transaction(self._connection)

    async def is_closed(self) -> bool:
        return bool(self._connection.closed)


class Psycopg2(_EitherPsycopg):
    """psycopg2's connection."""

    def fetch(self, statement: str, *arguments: object) -> list[Row]:
        from psycopg2 import extensions

        as_text = extensions.new_type(tuple(READERS), "TEXT", lambda text, _cursor: text)
        with extensions.cursor(self._connection) as cursor:
            extensions.register_type(as_text, cursor)
            cursor.execute(*for_psycopg(statement, arguments))
            return to_rows(cursor.description, cursor.fetchall()) if cursor.description else []

    def transaction(self) -> Any:
        return self._connection


def psycopg_driver(connection: Any) -> BlockingDriver:
    return Psycopg(connection) if hasattr(connection, "pgconn") else Psycopg2(connection)


def _autocommits(connection: Any) -> bool:
    return bool(connection.autocommit and connection.info.transaction_status == _IDLE)


def _in_transaction(connection: Any) -> bool:
    return not connection.closed and connection.info.transaction_status != _IDLE


def _text_cursor(kind: Any, connection: Any) -> Any:
    from psycopg.rows import tuple_row
    from psycopg.types.string import StrDumperUnknown, TextLoader

    cursor = kind(connection, row_factory=tuple_row)
    cursor.adapters.register_dumper(str, StrDumperUnknown)
    for oid in READERS:
        cursor.adapters.register_loader(oid, TextLoader)
    return cursor
