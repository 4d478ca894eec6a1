"""Submitting inside the caller's transaction."""

import asyncio
import json
from datetime import UTC, datetime

import asyncpg
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import (
    AsyncSession,
    async_scoped_session,
    async_sessionmaker,
    create_async_engine,
)

from runnerq import ConfigurationError, DuplicateActivityError, SchemaError, activity
from runnerq.events import ActivitySubmitted
from tests.support.watching import Recording, eventually


@activity
async def echo(ctx, value: dict[str, int]) -> dict[str, int]:
    return value


@pytest.fixture
async def engine(dsn):
    engine = create_async_engine(dsn.replace("postgresql:", "postgresql+asyncpg:"))
    yield engine
    await engine.dispose()


async def test_a_rollback_leaves_nothing_and_announces_nothing(client, db):
    heard = Recording(client)
    transaction = db.transaction()
    await transaction.start()
    await client.submit(echo, {"n": 1}, connection=db, idempotency_key="k")
    await client.submit_many(echo, [{"n": 2}, {"n": 3}], connection=db)
    assert await db.fetchval("SELECT count(*) FROM runnerq.activities") == 3
    await transaction.rollback()

    for table in ("activities", "events", "inputs", "idempotency_keys"):
        assert await db.fetchval(f"SELECT count(*) FROM runnerq.{table}") == 0
    assert heard == []


async def test_the_commit_wakes_a_worker_that_does_not_poll(client, storage, db, start_worker):
    hints = []
    storage.watch("work", hints.append)
    await start_worker(echo, poll_interval=3600)
    await eventually(lambda: None in hints)  # the LISTEN connection is up
    async with db.transaction():
        handles = await client.submit_many(echo, [{"n": 1}, {"n": 2}], connection=db)
        assert await storage.list() == []
        assert {"echo"} not in hints
    assert [await handle.result(timeout=30) for handle in handles] == [{"n": 1}, {"n": 2}]


async def test_a_refusal_leaves_the_transaction_usable_and_its_settings_alone(client, storage, db):
    first = await client.submit(echo, {}, idempotency_key="taken")
    settings = "SELECT current_setting('lock_timeout'), current_setting('enable_seqscan')"
    async with db.transaction():
        before = await db.fetchrow(settings)
        with pytest.raises(DuplicateActivityError):
            await client.submit(
                echo, {}, connection=db, idempotency_key="taken", on_duplicate="no_reuse"
            )
        same = await client.submit(echo, {}, connection=db, idempotency_key="taken")
        later = datetime(2100, 1, 1, tzinfo=UTC)
        other = await client.submit(echo, {}, connection=db, run_at=later)
        assert await db.fetchrow(settings) == before
    assert (same.id, same.created, other.created) == (first.id, False, True)
    assert (await storage.get_activity(other.id)).due_at == later


async def test_a_key_in_an_open_transaction_holds_up_only_its_rival(client, db):
    async with db.transaction():
        owner = await client.submit(echo, {}, connection=db, idempotency_key="k")
        rival = asyncio.create_task(client.submit(echo, {}, idempotency_key="k"))
        others = [client.submit(echo, {}, idempotency_key=key) for key in ("a", "b", None)]
        assert all(handle.created for handle in await asyncio.gather(*others))
        assert not rival.done()
    assert (await rival).id == owner.id


async def test_a_pooled_connection_with_its_own_json_codec(client, storage, dsn):
    async def decode_json(connection):
        await connection.set_type_codec(
            "json", encoder=json.dumps, decoder=json.loads, schema="pg_catalog"
        )

    async with (
        asyncpg.create_pool(dsn, min_size=1, init=decode_json) as pool,
        pool.acquire() as connection,
        connection.transaction(),
    ):
        handle = await client.submit(echo, {"n": 1}, connection=connection, idempotency_key="k")
    assert (await storage.get_input(handle.id)).data == {"n": 1}
    (submitted,) = await storage.events(handle.id)
    assert isinstance(submitted, ActivitySubmitted)
    assert submitted.idempotency_key == "k"


@pytest.mark.parametrize("kind", ["session", "scoped session", "connection"])
async def test_sqlalchemy_decides_even_when_the_submit_comes_first(client, storage, engine, kind):
    if kind == "connection":
        unit = await engine.connect()
    elif kind == "session":
        unit = AsyncSession(engine)
    else:
        unit = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)

    await client.submit(echo, {"n": 1}, connection=unit)
    await unit.rollback()
    assert await storage.list() == []

    await unit.execute(text("CREATE TABLE orders (id integer)"))
    kept = await client.submit(echo, {"n": 2}, connection=unit, idempotency_key="k")
    savepoint = await unit.begin_nested()
    await client.submit(echo, {"n": 3}, connection=unit)
    await savepoint.rollback()
    await unit.commit()
    await unit.close()
    assert [record.id for record in await storage.list()] == [kept.id]
    assert (await storage.get_input(kept.id)).data == {"n": 2}


async def test_what_cannot_roll_back_is_refused(empty_dsn, client, storage, db, dsn, engine):
    async with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as autocommit:
        for connection in (db, autocommit):
            with pytest.raises(ConfigurationError, match="no open transaction"):
                await client.submit(echo, {}, connection=connection)
    for connection in (engine, dsn):
        with pytest.raises(ConfigurationError, match="must be an asyncpg connection") as refusal:
            await client.submit(echo, {}, connection=connection)
        assert dsn not in str(refusal.value)

    elsewhere = await asyncpg.connect(empty_dsn)
    with pytest.raises(SchemaError, match="same database"):
        async with elsewhere.transaction():
            await client.submit(echo, {}, connection=elsewhere)
    await elsewhere.close()
    assert await storage.list() == []
