"""Writing inside a transaction that belongs to the caller."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from runnerq.errors import SchemaError
from runnerq.postgres.calls import Calls, Reply
from runnerq.postgres.drivers import joined, sqlstate
from runnerq.storage.messages import Topic

NO_SUCH_SCHEMA = "3F000"


async def write_within(
    connection: Any,
    calls: Calls,
    hints: Mapping[Topic, Collection[str] | None],
    statement: str,
    *arguments: object,
) -> Reply:
    """The server's errors stay the driver's own, for the caller's retry logic to recognise."""
    driver = await joined(connection)
    payloads = [each for topic, keys in hints.items() for each in calls.hints.payloads(topic, keys)]
    try:
        (row,) = await driver.fetch(
            statement, calls.queue, calls.hints.channel, payloads, *arguments
        )
    except Exception as error:
        if sqlstate(error) != NO_SUCH_SCHEMA:
            raise
        raise SchemaError(
            "the database of `connection` has no RunnerQ schema: it must be the same database "
            "as the storage's"
        ) from None
    return Reply([], [], json.loads(row[0] or "{}"))
