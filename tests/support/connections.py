"""Every kind of caller's connection behind one async face, each set up as unhelpfully as it can be.

A blocking one lives in a thread of its own, and `do` calls a function there.
"""

import asyncio
import contextlib
import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import asyncpg
import django
import psycopg
import psycopg2
import psycopg2.extras
import sqlalchemy
from django.conf import settings
from django.db import connections, transaction
from django.db.backends.postgresql.base import DatabaseWrapper
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.types.string import StrDumper
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as sqlalchemy_asyncio

ASYNC = [
    "asyncpg",
    "async psycopg",
    *(
        f"async {unit} {driver}"
        for unit in ("session", "connection")
        for driver in ("asyncpg", "psycopg")
    ),
]
BLOCKING = [
    "psycopg",
    "psycopg2",
    "django",
    "scoped psycopg",
    *(
        f"{unit} {driver}"
        for unit in ("session", "connection")
        for driver in ("psycopg", "psycopg2")
    ),
]
KINDS = ASYNC + BLOCKING


class Caller:
    def __init__(self, kind):
        self.kind = kind
        self.blocks = kind in BLOCKING
        self.connection = None
        self._thread = ThreadPoolExecutor(1)
        self._sqlalchemy = any(unit in kind for unit in ("session", "connection", "scoped"))

    async def do(self, function, *arguments, **options):
        if self.blocks:
            return await asyncio.wrap_future(self._thread.submit(function, *arguments, **options))
        result = function(*arguments, **options)
        return await result if inspect.isawaitable(result) else result

    def execute(self, sql):
        """To be awaited if the connection is async."""
        if self._sqlalchemy:
            return self.connection.execute(sqlalchemy.text(sql))
        if self.kind in ("psycopg2", "django"):
            return self.connection.cursor().execute(sql)
        return self.connection.execute(sql)

    @contextlib.asynccontextmanager
    async def transaction(self, *, commit, nested=False):
        """As the users of each would write it: SQLAlchemy and psycopg begin by themselves."""
        connection = self.connection
        if self.kind == "django":
            block = transaction.atomic(connection.alias)
            await self.do(block.__enter__)
            yield
            await self.do(transaction.set_rollback, not commit, connection.alias)
            await self.do(block.__exit__, None, None, None)
            return
        if nested and not self._sqlalchemy and self.kind != "asyncpg":
            await self.do(self.execute, "SAVEPOINT inner_block")
            yield
            await self.do(self.execute, f"{'RELEASE' if commit else 'ROLLBACK TO'} inner_block")
            return
        block = connection
        if self.kind == "asyncpg":
            block = connection.transaction()
            await block.start()
        elif nested:
            block = await self.do(connection.begin_nested)
        yield
        await self.do(block.commit if commit else block.rollback)


@contextlib.asynccontextmanager
async def calling(kind, dsn):
    caller = Caller(kind)
    caller.connection, closers = await caller.do(connect if caller.blocks else _connect, kind, dsn)
    try:
        yield caller
    finally:
        for close in closers:
            await caller.do(close)
        caller._thread.shutdown()


def connect(kind, dsn):
    """A blocking connection, and the functions that close it."""
    if kind == "psycopg":
        connection = psycopg.connect(
            dsn, row_factory=dict_row, cursor_factory=psycopg.RawCursor, prepare_threshold=0
        )
        connection.adapters.register_dumper(str, StrDumper)
    elif kind == "psycopg2":
        connection = psycopg2.connect(dsn, cursor_factory=psycopg2.extras.RealDictCursor)
        psycopg2.extras.register_default_json(connection, loads=lambda _text: 1 / 0)
    elif kind == "django":
        connection = _django_connection(dsn)
    else:
        unit, driver = kind.split()
        engine = sqlalchemy.create_engine(dsn.replace("postgresql:", f"postgresql+{driver}:"))
        connection = {
            "connection": engine.connect,
            "session": orm.sessionmaker(engine),
            "scoped": lambda: orm.scoped_session(orm.sessionmaker(engine)),
        }[unit]()
        return connection, [connection.close, engine.dispose]
    return connection, [connection.close]


async def _connect(kind, dsn):
    if kind == "asyncpg":
        connection = await asyncpg.connect(dsn, statement_cache_size=0)
        await connection.set_type_codec(
            "json", encoder=json.dumps, decoder=json.loads, schema="pg_catalog"
        )
    elif kind == "async psycopg":
        connection = await psycopg.AsyncConnection.connect(dsn, row_factory=dict_row)
    else:
        _, unit, driver = kind.split()
        unique_names = {"prepared_statement_name_func": lambda: f"s{uuid4().hex}"}
        engine = sqlalchemy_asyncio.create_async_engine(
            dsn.replace("postgresql:", f"postgresql+{driver}:"),
            connect_args={**unique_names, "prepared_statement_cache_size": 0}
            if driver == "asyncpg"
            else {},
        )
        if unit == "session":
            connection = sqlalchemy_asyncio.AsyncSession(engine)
        else:
            connection = await engine.connect()
        return connection, [connection.close, engine.dispose]
    return connection, [connection.close]


def _django_connection(dsn):
    if not settings.configured:
        settings.configure()
        django.setup()
    parts = conninfo_to_dict(dsn)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": parts.pop("dbname")}
    complete = connections.configure_settings({"default": {**database, "OPTIONS": parts}})
    connections["callers"] = DatabaseWrapper(complete["default"], "callers")
    return connections["callers"]
