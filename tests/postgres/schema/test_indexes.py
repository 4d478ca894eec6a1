"""Indexes are built while work goes on."""

import asyncio

import pytest

from runnerq import Activity, activity, events
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from runnerq.postgres.schema import migrating
from tests.support.schemas import connected, later, schema_of
from tests.support.watching import PATIENCE, Recording, eventually

INDEXING = "CREATE INDEX CONCURRENTLY activities_by_age ON runnerq.activities (queue, created_at);"
FILL = """
INSERT INTO runnerq.activities (
    id, queue, type, status, priority, depth, root_id, created_at, retry_delay, max_retry_delay,
    metadata)
SELECT id, 'archive', 'old', 'completed', 1, 0, id, clock_timestamp(), 1, 1, '{}'
FROM (SELECT lpad(to_hex(n), 32, '0')::uuid AS id FROM generate_series(1, $1) n) ids
"""
BUILDING = "SELECT count(*) FROM pg_stat_progress_create_index WHERE datname = current_database()"


async def test_a_large_table_is_indexed_under_a_live_worker(
    dsn, db, client, make_worker, become, fresh_schema, caplog
):
    @activity(max_attempts=1)
    async def echo(ctx, n: int) -> int:
        return await ctx.run("step", asyncio.sleep, 0, n)

    async def work():
        handles = await client.submit_many(echo, range(5))
        assert [await handle.result(PATIENCE) for handle in handles] == list(range(5))

    await db.execute(FILL, 200_000)
    worker = make_worker(echo)
    seen = Recording(worker)
    await worker.start()

    become(later(INDEXING))
    # A build that blocked writes would wait for this submit, and all work would wait behind it.
    async with connected(dsn) as other, other.transaction():
        await client.submit(Activity("unserved"), connection=other)
        upgrade = asyncio.create_task(PostgresStorage.migrate(dsn))
        await eventually(lambda: db.fetchval(BUILDING))
        await work()
        await (await PostgresStorage.connect(dsn)).close()
        assert "lacks indexes (activities_by_age)" in caplog.text
    while not upgrade.done():
        await work()
    assert await upgrade == 1
    assert not seen.of(events.AttemptFailed)
    assert await schema_of(dsn) == await fresh_schema()

    caplog.clear()
    await (await PostgresStorage.connect(dsn)).close()
    assert not caplog.text


async def test_an_older_library_does_not_bring_back_an_index(dsn, db, become, caplog):
    become(later(INDEXING, "DROP INDEX CONCURRENTLY runnerq.activities_by_age;"))
    await PostgresStorage.migrate(dsn)
    become(later(INDEXING))
    await PostgresStorage.migrate(dsn)
    await (await PostgresStorage.connect(dsn)).close()
    assert await db.fetchval("SELECT to_regclass('runnerq.activities_by_age')") is None
    assert not caplog.text


@pytest.mark.parametrize("name", ["activities_by_age", "activities_finished"])
def test_an_indexs_name_is_not_used_again(name):
    again = f"CREATE INDEX CONCURRENTLY {name} ON runnerq.activities (type);"
    with pytest.raises(ValueError, match=f"{name} has been declared before"):
        _ = later(INDEXING, again).indexes


async def test_autovacuum_does_not_keep_a_migration_out(become, monkeypatch):
    crawling = {
        "autovacuum_naptime": 1,
        "autovacuum_vacuum_cost_delay": 100,
        "autovacuum_vacuum_cost_limit": 1,
    }
    vacuuming = "SELECT true FROM pg_stat_activity WHERE query LIKE 'autovacuum:%.activities'"
    with EmbeddedPostgres(settings=crawling) as server:
        await PostgresStorage.migrate(server.dsn)
        async with connected(server.dsn) as db:
            await db.execute(FILL, 20_000)
        async with connected(server.dsn) as db:
            await db.execute("VACUUM ANALYZE pg_proc, pg_class, pg_attribute, pg_depend, pg_type")
            await eventually(lambda: db.fetchval(vacuuming))
        become(later("ALTER TABLE runnerq.activities ADD COLUMN added integer;"))
        monkeypatch.setattr(migrating, "LOCK_PATIENCE", 0)
        assert await PostgresStorage.migrate(server.dsn) == 1
