"""A statement that goes unanswered is seen through while it gets on, and else is ended."""

import asyncio
from unittest.mock import patch
from uuid import uuid4

import asyncpg
import pytest

from runnerq import Client, StorageUnavailableError, activity
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from runnerq.postgres.link.statements import SQL
from tests.support.watching import eventually

STEP = """
SELECT 'step', 'run', NULL::uuid, NULL, {}, NULL, 1 FROM {} WHERE $1::text || $2::uuid <> ''
"""
SLOW_HISTORY = STEP.format("'1'", "pg_sleep(2)")
BACKENDS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'runnerq'
"""
WAITING = BACKENDS + " AND wait_event = $1"


@activity
async def job(ctx) -> None: ...


async def load_history(storage, statement):
    with patch.dict(SQL, load_history=statement):
        return (await storage.load_history(uuid4())).steps


async def is_zero(count):
    return await count == 0


@pytest.mark.parametrize("new_links", [False, True])
async def test_a_replays_read_on_a_silent_link_is_given_up(new_links, proxy):
    async with PostgresStorage.connect(proxy.dsn, command_timeout=0.5) as storage:
        await storage.load_history(uuid4())
        proxy.freeze(new_links=new_links)
        with pytest.raises(StorageUnavailableError, match="no answer in time"):
            await asyncio.wait_for(storage.load_history(uuid4()), 20)
        proxy.thaw()
        assert (await storage.load_history(uuid4())).steps == {}


async def test_a_long_statement_finishes(dsn):
    async with PostgresStorage.connect(dsn, command_timeout=0.5, pool_size=1) as storage:
        assert await load_history(storage, SLOW_HISTORY)
        assert await storage.list() == []


async def test_a_long_statement_whose_link_goes_silent_is_given_up(proxy, db):
    async with PostgresStorage.connect(proxy.dsn, command_timeout=0.5) as storage:
        loading = asyncio.create_task(load_history(storage, SLOW_HISTORY))
        await eventually(lambda: db.fetchval(WAITING, "PgSleep"))
        proxy.freeze(new_links=False)
        with pytest.raises(StorageUnavailableError):
            await asyncio.wait_for(loading, 20)


async def test_a_reply_that_trickles_in_is_waited_for(proxy):
    async with PostgresStorage.connect(proxy.dsn, command_timeout=1) as storage:
        proxy.trickle(0.05)
        assert await load_history(storage, STEP.format("'1'", "generate_series(1, 50)"))


@pytest.mark.parametrize("by_its_caller", [False, True])
async def test_a_statement_that_is_given_up_is_ended(by_its_caller, dsn, db):
    async with PostgresStorage.connect(dsn, command_timeout=60 if by_its_caller else 1) as storage:
        with patch.dict(SQL, subscriptions="SELECT pg_sleep(600), $1::text"):
            reading = asyncio.create_task(storage.subscriptions())
            await eventually(lambda: db.fetchval(WAITING, "PgSleep"))
        if by_its_caller:
            reading.cancel()
        await eventually(lambda: is_zero(db.fetchval(WAITING, "PgSleep")), 10)
        with pytest.raises(asyncio.CancelledError if by_its_caller else StorageUnavailableError):
            await reading


@pytest.fixture
async def primary():
    """A server's address, a connection to it, and a way to name its synchronous standby."""
    with EmbeddedPostgres() as server:
        await PostgresStorage.migrate(server.dsn)
        db = await asyncpg.connect(server.dsn)

        async def wait_for(standby):
            await db.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{standby}'")
            await db.execute("SELECT pg_reload_conf(), pg_sleep(0.3)")

        yield server.dsn, db, wait_for
        db.terminate()


async def test_while_a_standby_is_down_backends_are_bounded_and_nothing_is_acknowledged(primary):
    dsn, db, wait_for = primary
    async with (
        PostgresStorage.connect(dsn, pool_size=2, command_timeout=0.4) as storage,
        Client(storage, plugins=[]) as client,
    ):
        victim = await client.submit(job)
        await wait_for("absent")
        writes = [
            asyncio.create_task(write)
            for write in (
                client.submit(job),
                client.submit(job, idempotency_key="once"),
                client.cancel(victim.id),
            )
        ]
        seen = set()
        while len(seen) < 12:
            assert await db.fetchval(BACKENDS) <= 2 + 2  # one that asks, and one on its way out
            seen.update(await db.fetch(WAITING.replace("count(*)", "pid"), "SyncRep"))
            assert not any(write.done() for write in writes)
            await asyncio.sleep(0.05)
        await wait_for("")
        await asyncio.gather(*writes)
        assert len(await storage.list()) == 3


async def test_a_callers_own_retry_is_not_told_of_what_the_standby_lacks(primary):
    dsn, db, wait_for = primary
    await wait_for("absent")
    for _ in range(2):
        async with (
            PostgresStorage.connect(dsn, command_timeout=0.4) as storage,
            Client(storage, plugins=[]) as client,
        ):
            with (
                patch("runnerq.client.submitting.CLIENT_PATIENCE", 0),
                pytest.raises(StorageUnavailableError, match="may have committed"),
            ):
                await client.submit(job, idempotency_key="once")
        await eventually(lambda: is_zero(db.fetchval(WAITING, "SyncRep")), 10)


async def test_a_second_resume_is_not_told_of_what_the_standby_lacks(primary):
    dsn, _, wait_for = primary
    async with (
        PostgresStorage.connect(dsn, command_timeout=0.4) as storage,
        Client(storage, plugins=[]) as client,
    ):
        await client.schedules.set("nightly", job, cron="0 0 * * *")
        await client.schedules.pause("nightly")
        await wait_for("absent")
        for _ in range(2):
            with pytest.raises(StorageUnavailableError):
                await client.schedules.resume("nightly")
            await eventually(lambda: is_resumed(client))


async def is_resumed(client):
    return not (await client.schedules.list())[0].paused
