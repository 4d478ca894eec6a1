"""Migrations that race each other, and that run beside live workers."""

import asyncio
import subprocess
import sys

import pytest

from runnerq import StorageBusyError, StorageError, activity, events
from runnerq.postgres import PostgresStorage
from runnerq.postgres.schema import migrating
from tests.support.schemas import CURRENT, later
from tests.support.watching import Recording, eventually

KNOWN = CURRENT.migrations
# Forked from one interpreter, so that all twenty are ready together and cost one start-up.
TWENTY_MIGRATORS = """
import asyncio, multiprocessing, sys
from runnerq.postgres import PostgresStorage

def migrate(_):
    together.wait()
    return asyncio.run(PostgresStorage.migrate(sys.argv[1]))

context = multiprocessing.get_context("fork")
together = context.Barrier(20)
with context.Pool(20) as pool:
    print(*sorted(pool.map(migrate, range(20), chunksize=1)))
"""
# It takes its tables in the opposite order to a worker's write.
WIDENING = """
ALTER TABLE runnerq.events ADD COLUMN added integer;
ALTER TABLE runnerq.activities ADD COLUMN added integer;
"""


@pytest.fixture
def release(become):
    """Gives the library one more migration."""
    return lambda script: become(later(script))


async def test_twenty_processes_migrate_an_empty_database_at_once(empty_dsn):
    printed = subprocess.check_output([sys.executable, "-c", TWENTY_MIGRATORS, empty_dsn])
    assert list(map(int, printed.split())) == [0] * 19 + [len(KNOWN)]
    async with await PostgresStorage.connect(empty_dsn) as storage:
        assert await storage.list() == []


async def test_a_migration_that_waits_for_a_table_lets_workers_through(
    dsn, db, client, make_worker, release
):
    @activity(max_attempts=1)
    async def echo(ctx, n: int) -> int:
        return await ctx.run("step", asyncio.sleep, 0, n)

    async def work():
        handles = await client.submit_many(echo, range(5))
        assert [await handle.result(30) for handle in handles] == list(range(5))

    worker = make_worker(echo)
    seen = Recording(worker)
    await worker.start()
    await work()
    assert await PostgresStorage.migrate(dsn) == 0

    release(WIDENING)
    async with db.transaction():
        await db.execute("SELECT FROM runnerq.events")
        upgrade = asyncio.create_task(PostgresStorage.migrate(dsn))
        await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        await work()
        assert not upgrade.done()
    while not upgrade.done():
        await work()
    assert await upgrade == 1
    await work()
    assert not seen.of(events.AttemptFailed)


async def test_a_migration_that_cannot_get_its_table_says_why(dsn, db, release, monkeypatch):
    monkeypatch.setattr(migrating, "LOCK_PATIENCE", 0)
    release(WIDENING)
    async with db.transaction():
        await db.execute("SELECT FROM runnerq.activities")
        with pytest.raises(StorageBusyError, match="nothing was migrated"):
            await PostgresStorage.migrate(dsn)


async def test_a_migration_that_fails_leaves_nothing(empty_dsn, release, monkeypatch):
    release("SELECT absent;")
    with pytest.raises(StorageError, match="absent"):
        await PostgresStorage.migrate(empty_dsn)
    monkeypatch.undo()
    assert await PostgresStorage.migrate(empty_dsn) == len(KNOWN)
