"""Running RunnerQ's statements on a connection that belongs to the caller.

`blocking_driver(connection)` adapts psycopg 3 or 2, Django's connection, or SQLAlchemy over either
psycopg. Call it, and what it returns, in the thread that owns the connection:

    driver = blocking_driver(django.db.connection)
    rows = driver.fetch("activity", "default", id)
    rows[0]["status"], rows[0][0]

`fetch` runs any statement in sql/*.sql, by name, with the arguments that `Database.fetch` takes.
Its rows have asyncpg's types, whatever codecs, row factory or cursor class the connection has. It
joins the open transaction, or else autocommits if the connection does. It retries nothing and sends
no hints, and errors are the connection's own: `sqlstate(error)` reads any of them. A write from
writes.sql sets `lock_timeout` for the rest of the transaction, unless its `repeated` is None.

`joined(connection)` is for the statements in transactions.sql, on every kind of connection. Those
take and return only text, and insist on a transaction. To let one autocommit, pass
`connection=blocking_driver(connection)` to a `SyncClient` in place of the connection itself.
"""

from runnerq.postgres.drivers.adapting import async_driver, blocking_driver, joined, sqlstate
from runnerq.postgres.drivers.base import AsyncDriver, BlockingDriver
from runnerq.postgres.drivers.text import Row

__all__ = [
    "AsyncDriver",
    "BlockingDriver",
    "Row",
    "async_driver",
    "blocking_driver",
    "joined",
    "sqlstate",
]
