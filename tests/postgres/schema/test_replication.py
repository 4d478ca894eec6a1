"""A database that publishes all its tables, as change data capture does, still works."""

from runnerq import activity
from tests.support.watching import PATIENCE

WITHOUT_IDENTITY = """
SELECT relname FROM pg_class c
WHERE relnamespace = 'runnerq'::regnamespace AND relkind IN ('r', 'p') AND relreplident <> 'f'
  AND NOT EXISTS (
      SELECT FROM pg_index i WHERE i.indrelid = c.oid
        AND (relreplident = 'd' AND i.indisprimary OR relreplident = 'i' AND i.indisreplident))
"""


async def test_every_table_has_a_replica_identity(db):
    assert await db.fetch(WITHOUT_IDENTITY) == [], "give it a primary key, or REPLICA IDENTITY FULL"


async def test_a_rate_limit_and_a_pause_work_under_a_publication(db, client, start_worker):
    @activity(max_attempts=1)
    async def echo(ctx, n: int) -> int:
        return n

    await db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    await client.set_limit(echo, rate=(2, 0.1))
    await client.pause(echo)
    handles = await client.submit_many(echo, range(6))
    await start_worker(echo)
    await client.resume(echo)
    assert [await handle.result(PATIENCE) for handle in handles] == list(range(6))
    assert await db.fetchval("SELECT sum(started) FROM runnerq.recent_starts") < 6, "some expired"
