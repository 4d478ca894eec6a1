"""Indexes are built through a real PgBouncer, which carries neither locks nor settings."""

import asyncio

import pytest

from runnerq.postgres import PostgresStorage
from runnerq.postgres.schema import bundle
from tests.postgres.schema.test_interruptions import INDEXING
from tests.support.pgbouncer import PgBouncer
from tests.support.schemas import connected, later, schema_of

LEFT_BEHIND = """
SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
"""


@pytest.mark.parametrize("pool_size", [1, 3])
async def test_ten_migrators_share_a_pool(pool_size, dsn, empty_dsn, monkeypatch):
    monkeypatch.setattr(bundle, "current", lambda: later(INDEXING))
    with PgBouncer(dsn, pool_size=pool_size) as bouncer:
        counts = await asyncio.gather(
            *(PostgresStorage.migrate(bouncer.dsn, pgbouncer=True) for _ in range(10))
        )
        async with connected(bouncer.dsn) as db:
            for _ in range(pool_size):  # the pooler takes its servers in turn
                assert await db.execute(LEFT_BEHIND) == "SELECT 0"
    assert sorted(counts) == [0] * 9 + [1]
    await PostgresStorage.migrate(empty_dsn)
    assert await schema_of(dsn) == await schema_of(empty_dsn)
