"""Many schedules on one tick, and many workers."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry

from runnerq import Activity, ScheduleRecord, events
from runnerq.exporters.prometheus import PrometheusExporter
from runnerq.postgres import PostgresStorage
from runnerq.postgres.link.statements import SQL
from runnerq.rules.ticks import MAX_COUNTED, ticks_before
from runnerq.storage.messages import Firing, Write
from runnerq.testing.conformance import moves
from tests.postgres.test_costs import ROWS_READ
from tests.support.old_release import old_release
from tests.support.watching import Recording, eventually

Report = Activity("report")
NOON, HOUR = datetime(2090, 1, 2, 12, tzinfo=UTC), timedelta(hours=1)
COPY = """
INSERT INTO runnerq.schedules
    (queue, name, activity_type, cron, timezone, catch_up, next_at, input, options)
SELECT queue, 's' || n, activity_type, cron, timezone, catch_up, now(), input, options
FROM runnerq.schedules, generate_series(1, $1) n
"""
TICKS = "SELECT count(*), count(DISTINCT metadata ->> 'schedule') FROM runnerq.activities"


@pytest.fixture
def fall_due(client, db):
    async def make(count):
        await client.schedules.set("model", Report, cron="@yearly", catch_up="skip")
        await db.execute(COPY, count)

    return make


async def each_fires_once(db, count):
    await eventually(lambda: db.fetchval(f"SELECT count(*) >= {count} FROM runnerq.activities"))
    assert tuple(await db.fetchrow(TICKS)) == (count, count)


async def test_more_workers_make_no_more_writes(db, proxy, proxied, make_worker, fall_due):
    await fall_due(1000)
    await asyncio.gather(*(make_worker(storage=proxied).start() for _ in range(8)))
    await each_fires_once(db, 1000)
    # Ten batches. On a loaded machine, a few outlast their lease and are taken again.
    assert 10 <= sum("runnerq.fire_schedule" in sql for sql in proxy.statements) <= 30


async def test_beside_workers_of_the_first_release(dsn, db, start_worker, fall_due):
    async with old_release("0.1.0").worker(dsn, "tests.compatibility.mixed_fleet") as old:
        await fall_due(600)
        await eventually(lambda: db.fetchval("SELECT count(*) FROM runnerq.activities"))
        await start_worker()
        await each_fires_once(db, 600)
    assert await db.fetchval("SELECT count(*) FROM runnerq.events WHERE executor_id = $1", old.id)


async def test_what_a_dead_worker_took_or_a_transaction_holds(storage, db, start_worker, fall_due):
    await fall_due(5)
    await storage.take_schedules(2, 0.3, ())
    async with db.transaction():
        await db.execute("SELECT FROM runnerq.schedules WHERE name = 's5' FOR UPDATE")
        await start_worker(poll_interval=3600)
        await each_fires_once(db, 4)
    await each_fires_once(db, 5)


@pytest.mark.parametrize(
    "damage", ["timezone = 'Mars/Olympus'", "options = '[]'", "options = '{\"metadata\": {}}'"]
)
async def test_one_that_cannot_fire_is_named_and_stops_no_other(db, make_worker, fall_due, damage):
    await fall_due(20)
    await db.execute(f"UPDATE runnerq.schedules SET {damage} WHERE name = 's7'")
    worker = make_worker()
    heard = Recording(worker)
    await worker.start()
    await each_fires_once(db, 19)
    await heard.wait(events.WorkerError)
    assert heard.of(events.WorkerError)[0].error.__notes__ == ["while firing the schedule 's7'"]
    assert not heard.of(events.WorkerFailed)


async def test_skipped_ticks_are_reported_once_and_counted(runnerq_env):
    env, registry = runnerq_env, CollectorRegistry()
    await env.skip_time(NOON)
    for policy in ("one", "skip", "all"):
        await env.client.schedules.set(policy, Report, cron="@hourly", catch_up=policy)
    exporter = PrometheusExporter(registry=registry)
    for _ in range(3):
        env.worker().observe(exporter)
    await env.skip_time(3.5 * HOUR)
    await env.run_until_idle()
    for name in ("one", "skip"):
        await env.wait_for(events.TicksSkipped, schedule=name)
    skipped = [e for e in env.storage.published if isinstance(e, events.TicksSkipped)]
    assert sorted((e.schedule, e.activity_type, e.count) for e in skipped) == [
        ("one", "report", 2),
        ("skip", "report", 3),
    ]
    labels = {"queue": "default", "activity_type": "report"}
    assert registry.get_sample_value("runnerq_ticks_skipped_total", labels) == 5


async def test_a_skip_whose_reply_is_lost_is_reported(db, proxy, make_worker, fall_due):
    await fall_due(1)
    await db.execute("UPDATE runnerq.schedules SET next_at = now() - '5 min'::interval")
    lost = proxy.swallow_reply(b"runnerq.fire_schedules")
    async with await PostgresStorage.connect(proxy.dsn) as flaky:
        worker = make_worker(storage=flaky)
        heard = Recording(worker)
        async with worker:
            await heard.wait(events.TicksSkipped, 2)
    assert lost.done()
    assert len(heard.of(events.TicksSkipped)) == 2


def test_the_count_leaves_out_what_has_fired_and_is_bounded():
    fields = {"name": "s", "activity_type": "a", "timezone": "UTC", "catch_up": "skip"}
    hourly = ScheduleRecord(**fields, cron="@hourly", next_at=NOON, last_fired_at=NOON)
    assert ticks_before(hourly, NOON + 3 * HOUR) == 2
    assert ticks_before(hourly, NOON + 10**7 * HOUR) == MAX_COUNTED


async def test_a_revision_that_comes_twice_fires_no_tick_twice(storage, client, db):
    """As after a move by logical replication, which leaves the sequence at its start."""
    due = await client.schedules.set("s", Report, cron="@hourly")
    for later in (1, 2):
        await db.execute(f"ALTER TABLE runnerq.schedules ALTER revision RESTART {due.revision}")
        firing = Firing(due, due.next_at + later * HOUR, [moves.new(run_at=due.next_at)])
        await storage.fire_schedules(Write("w"), [firing])
    assert len(await storage.list()) == 1


@pytest.mark.parametrize("statistics", ["of an empty table", "fresh"])
async def test_a_batch_reads_only_its_own_schedules(db, fall_due, statistics):
    await db.execute("VACUUM ANALYZE")
    await fall_due(3000)
    if statistics == "fresh":
        await db.execute("ANALYZE")
    async with db.transaction():
        names, _ = await db.fetchrow(SQL["take_schedules"], "default", 100, 10**6, 60, [])
        due = await db.fetch(SQL["load_due_schedules"], "default", names)
        firings = [row["name"] for row in due], [row["revision"] for row in due], [NOON] * 100
        reply = await db.fetchrow(
            SQL["fire_schedules"], "default", "w", 1, False, *[None] * 8, *firings
        )
        assert len(json.loads(reply["detail"])["advanced"]) == 100
        assert await db.fetchval(ROWS_READ) < 5000
