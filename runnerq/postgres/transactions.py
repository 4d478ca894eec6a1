"""Joining a transaction that belongs to the caller."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import asyncpg

from runnerq.errors import ConfigurationError, SchemaError, StorageError
from runnerq.postgres.arguments import activity_columns
from runnerq.postgres.calls import Reply
from runnerq.postgres.link.database import Connection
from runnerq.postgres.link.hints import Hints
from runnerq.postgres.link.statements import SQL
from runnerq.storage.messages import Message, NewActivity


async def submit_in_transaction(
    connection: Any,
    queue: str,
    hints: Hints,
    activities: Sequence[NewActivity],
    message: Message | None = None,
) -> Reply:
    """The server's errors stay asyncpg's own, for the caller's retry logic to recognise."""
    transaction = await open_transaction(connection)
    payloads = list(hints.payloads("work", {activity.type for activity in activities}))
    try:
        answer = await transaction.fetchval(
            SQL["submit_and_send_within" if message else "submit_within"],
            queue,
            *activity_columns(activities),
            hints.channel,
            payloads,
            *message or (),
        )
    except asyncpg.InvalidSchemaNameError:
        raise SchemaError(
            "the database of `connection` has no RunnerQ schema: it must be the same database "
            "as the storage's"
        ) from None
    except asyncpg.DataError as error:
        if getattr(error, "severity", None):
            raise
        # Not the server's: asyncpg could not encode a value, which its message quotes.
        raise StorageError("PostgreSQL cannot take one of a submit's values") from None
    return Reply([], [], json.loads(answer or "{}"))


async def open_transaction(connection: Any) -> Connection:
    """The asyncpg connection beneath `connection`, with its transaction really begun."""
    if inspect.iscoroutinefunction(getattr(type(connection), "connection", None)):
        connection = await connection.connection()  # of an SQLAlchemy session, scoped or not
    if hasattr(connection, "get_raw_connection"):  # an SQLAlchemy AsyncConnection
        driver = (await connection.get_raw_connection()).driver_connection
        # SQLAlchemy sends BEGIN with its first statement. Ours must not slip out ahead of that.
        if hasattr(driver, "is_in_transaction") and not driver.is_in_transaction():
            await connection.exec_driver_sql(SQL["ping"])
        connection = driver
    if not hasattr(connection, "is_in_transaction"):
        raise ConfigurationError(
            "connection must be an asyncpg connection, or an SQLAlchemy async session or "
            f"connection that uses asyncpg, not a {type(connection).__name__}"
        )
    if not connection.is_in_transaction():
        raise ConfigurationError(
            "connection has no open transaction, so the submit could not be rolled back: use it "
            "inside `async with connection.transaction()`, or pass SQLAlchemy's session itself"
        )
    transaction: Connection = connection
    return transaction
