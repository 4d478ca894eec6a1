"""Listing a database's queues."""

import json

import pytest

from runnerq import Activity, Client, ConfigurationError
from runnerq.postgres import PostgresStorage
from runnerq.postgres.link.statements import SQL

JOB = Activity("job")


async def test_queues_come_by_name_in_pages_whatever_puts_them_in_use(dsn, storage):
    assert await storage.queues() == []
    async with PostgresStorage.connect(dsn, "b") as other, Client(other) as client:
        await client.submit(JOB)
        await client.submit(JOB, delay=60)
    async with PostgresStorage.connect(dsn, "a") as other, Client(other) as client:
        await client.pause()
    async with PostgresStorage.connect(dsn, "c") as other, Client(other) as client:
        await client.schedules.set("nightly", JOB, cron="0 0 * * *")
        await client.schedules.set("often", JOB, every=60)

    found = [(each.name, each.queued, each.paused) for each in await storage.queues()]
    assert found == [("a", 0, True), ("b", 2, False), ("c", 0, False)]
    assert [each.name for each in await storage.queues(after="a", limit=1)] == ["b"]
    with pytest.raises(ConfigurationError, match="at most 1000"):
        await storage.queues(limit=1001)


@pytest.mark.parametrize("statistics", ["ANALYZE runnerq.activities", "SELECT"])
async def test_a_large_queue_is_not_read_through(storage, client, db, statistics):
    await client.submit(JOB)
    await db.execute(
        """
        INSERT INTO runnerq.activities
        SELECT twin.* FROM runnerq.activities a, generate_series(1, 20000) n,
            jsonb_populate_record(a, jsonb_build_object('id', md5(n::text))) twin
        """
    )
    await db.execute(statistics)

    def rows_read(node):
        own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        own *= node["Actual Loops"] * (node.get("Relation Name") == "activities")
        return own + sum(map(rows_read, node.get("Plans", ())))

    for statement, *arguments in [("queue_names", "", 100), ("describe_queues", ["default"], 1000)]:
        plan = await db.fetchval(f"EXPLAIN (ANALYZE, FORMAT JSON) {SQL[statement]}", *arguments)
        assert rows_read(json.loads(plan)[0]["Plan"]) < 1100
    assert [each.queued for each in await storage.queues()] == [1000]
