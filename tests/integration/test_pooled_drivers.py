"""The caller's connection may go through PgBouncer, whatever its driver."""

import asyncio

import asyncpg
import pytest

from runnerq import SyncClient
from tests.postgres.test_drivers import check_all_writes, joining
from tests.support.connections import KINDS, calling
from tests.support.pgbouncer import PgBouncer
from tests.worker.workflow.test_exactly_once import just_the_effect, workflow


@pytest.mark.parametrize("kind", KINDS)
async def test_writes_follow_a_pooled_transaction(kind, dsn, client, db):
    with PgBouncer(dsn) as bouncer, SyncClient(dsn, plugins=[]) as sync:
        # Several servers, so that each transaction meets another.
        async with asyncpg.create_pool(bouncer.dsn, min_size=3, max_size=3) as pool:
            await asyncio.gather(*(pool.execute("SELECT pg_sleep(0.05)") for _ in range(3)))
        async with calling(kind, bouncer.dsn) as caller:
            if kind == "psycopg":
                caller.connection.prepare_threshold = None  # for the test's own statements
            within = joining(caller, sync if caller.blocks else client)
            await check_all_writes(caller, within, client, db)


@pytest.mark.parametrize("kind", ["asyncpg", "async session asyncpg", "psycopg2", "django"])
async def test_a_step_commits_through_the_pooler(kind, dsn, client, db, start_worker):
    await db.execute("CREATE TABLE effects ()")
    with PgBouncer(dsn, pool_size=1) as bouncer:
        await start_worker(stepping := workflow(kind, bouncer.dsn, just_the_effect))
        for handle in await client.submit_many(stepping, [None] * 3):
            assert await handle.result(30) == 7
    assert await db.fetchval("SELECT count(*) FROM effects") == 3
