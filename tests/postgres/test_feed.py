"""Durable subscriptions and the tail."""

import asyncio
import contextlib
import random
import secrets
import sys
from collections import defaultdict
from urllib.parse import urlsplit

import asyncpg
import pytest

from runnerq import (
    Activity,
    Client,
    ConfigurationError,
    InvalidStatusError,
    SubscriptionError,
    activity,
)
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from tests.support.dumps import dump, restore
from tests.support.processes import ROOT
from tests.support.proxy import Proxy
from tests.support.watching import PATIENCE, eventually

Unserved = Activity("unserved")
# A command inside an open transaction, which no public call allows.
REPRIORITISE = """
    SELECT runnerq.append(ROW('default', NULL, NULL, false), $1, 'priority_changed',
                          '{"priority": "high"}')"""


@activity
async def stepper(ctx):
    await ctx.run("step", int)


def subscribed(storage, name="audit", **options):
    return contextlib.aclosing(storage.subscribe(name, poll_interval=0.01, **options))


def tailed(storage):
    return contextlib.aclosing(storage.tail(poll_interval=0.01))


async def ids(feed):
    """The activities of the next batch."""
    async with asyncio.timeout(PATIENCE):
        return [event.activity_id for event in await anext(feed)]


async def submit(client, count=1, **options):
    return [handle.id for handle in await client.submit_many(Unserved, range(count), **options)]


async def acknowledge(storage, feed):
    """Ask for a batch that will not come, and give up once the last is acknowledged."""

    async def caught_up():
        return all(subscription.lag == 0 for subscription in await storage.subscriptions())

    asking = asyncio.ensure_future(anext(feed))
    await eventually(caught_up)
    assert asking.cancel()
    await asyncio.wait([asking])


async def test_it_yields_this_queues_typed_events_from_the_oldest(
    dsn, storage, client, start_worker
):
    await start_worker(stepper)
    handle = await client.submit(stepper)
    await handle.result(PATIENCE)
    async with await PostgresStorage.connect(dsn, queue="other") as other:
        await submit(Client(other, plugins=[]))
    for name in ("audit", "billing"):
        async with subscribed(storage, name) as feed:
            assert await anext(feed) == await storage.events(handle.id)


async def test_a_batch_is_acknowledged_when_the_next_is_asked_for(storage, client):
    submitted = await submit(client, 5)
    async with subscribed(storage, batch_size=2) as feed:
        assert await ids(feed) == submitted[:2]
        assert await ids(feed) == submitted[2:4]
    async with subscribed(storage) as feed:
        assert await ids(feed) == submitted[2:]
        await acknowledge(storage, feed)
    later = await submit(client)
    async with subscribed(storage) as feed:
        assert await ids(feed) == later


async def test_a_second_consumer_waits_for_the_first_to_go(storage, client):
    before = await submit(client)
    async with subscribed(storage) as first, subscribed(storage) as second:
        assert await ids(first) == before
        waiting = asyncio.create_task(ids(second))
        for _ in range(5):
            meanwhile = await submit(client)
            assert await ids(first) == meanwhile
        assert not waiting.done()
        await first.aclose()
        assert await waiting == meanwhile


@pytest.mark.parametrize("follow", [subscribed, tailed])
async def test_an_open_transaction_neither_stalls_it_nor_is_skipped(storage, client, db, follow):
    async with follow(storage) as feed:
        if follow is tailed:
            await anext(feed)
        async with db.transaction():
            late = await submit(client, connection=db)
            for _ in range(2):
                early = await submit(client)
                assert await ids(feed) == early
        assert await ids(feed) == late


@pytest.mark.parametrize("follow", [subscribed, tailed])
async def test_an_older_transaction_can_hold_a_later_event(storage, client, db, follow):
    async with follow(storage) as feed:
        if follow is tailed:
            await anext(feed)
        async with db.transaction():
            await db.execute("SELECT pg_current_xact_id()")
            (id,) = await submit(client)
            await db.execute(REPRIORITISE, id)
        assert [event.seq for event in await anext(feed)] == [1, 2]


async def test_retention_and_delete_keep_what_is_unread(storage, client):
    (first,) = await submit(client)
    await client.cancel(first)
    async with subscribed(storage) as feed:
        await anext(feed)  # handed over, and not acknowledged
        (second,) = await submit(client)
        await client.cancel(second)  # not even handed over
        assert await storage.sweep(1e-6, 1e-6, 1e-6, 100) == (0, 0, 0)
        for id in (first, second):
            with pytest.raises(InvalidStatusError, match="subscription has not read"):
                await client.delete(id)

        assert await ids(feed) == [second, second]
        assert await storage.sweep(1e-6, 1e-6, 1e-6, 100) == (1, 1, 0)
        assert [record.id for record in await storage.list()] == [second]
    await storage.drop_subscription("audit")
    await client.delete(second)


async def test_events_deleted_as_the_subscription_was_made_do_not_wedge_it(storage, client, db):
    submitted = await submit(client, 4)
    async with subscribed(storage, batch_size=1) as feed:
        await anext(feed)
        await db.execute("DELETE FROM runnerq.events WHERE activity_id = ANY ($1)", submitted[1:3])
        assert await ids(feed) == submitted[3:]


async def test_lag_list_and_drop(storage, client, db):
    await submit(client, 3)
    await db.execute("UPDATE runnerq.events SET at = at - interval '1 hour'")
    async with subscribed(storage, batch_size=2) as feed:
        await anext(feed)
        await anext(feed)
        await submit(client, 2)
        (record,) = await storage.subscriptions()
        assert (record.name, record.consuming, record.lag) == ("audit", True, 3)
        assert record.lag_seconds >= 3600

        await storage.drop_subscription("audit")
        with pytest.raises(SubscriptionError, match="was dropped"):
            await anext(feed)
    assert await storage.subscriptions() == []
    assert not await db.fetch("TABLE runnerq.undelivered")
    with pytest.raises(SubscriptionError, match="no subscription named 'audit'"):
        await storage.drop_subscription("audit")


async def test_bad_arguments_are_refused_at_the_call(storage):
    for call in (
        lambda: storage.subscribe(" "),
        lambda: storage.subscribe("a\0b"),
        lambda: storage.subscribe("audit", batch_size=0),
        lambda: storage.tail(poll_interval=0),
    ):
        with pytest.raises(ConfigurationError):
            call()


async def test_it_reconnects_but_does_not_bring_back_what_was_dropped(dsn, storage, client):
    submitted = await submit(client, 3)
    async with (
        Proxy(dsn) as proxy,
        await PostgresStorage.connect(proxy.dsn) as flaky,
        subscribed(flaky, batch_size=1) as feed,
    ):
        assert await ids(feed) == submitted[:1]
        lost = proxy.swallow_reply(b"runnerq.next_batch")
        assert await ids(feed) == submitted[1:2]
        assert lost.done()
        proxy.cut()  # before the acknowledgement, so the batch comes again
        assert await ids(feed) == submitted[1:2]
        proxy.cut()
        await storage.drop_subscription("audit")
        with pytest.raises(SubscriptionError, match="was dropped"):
            await ids(feed)


async def test_the_tail_starts_now_outlives_a_cut_and_keeps_nothing(dsn, storage, client):
    await submit(client)
    async with (
        Proxy(dsn) as proxy,
        await PostgresStorage.connect(proxy.dsn) as flaky,
        tailed(flaky) as feed,
    ):
        assert await anext(feed) == []
        new = await submit(client)
        lost = proxy.swallow_reply(b"runnerq.tail")
        assert await ids(feed) == new
        assert lost.done()
        assert await storage.subscriptions() == []


async def dump_in_mid_batch(dsn, storage, client):
    """Returns a dump, and the activities whose events its subscription has and has not read."""
    submitted = await submit(client, 3)
    async with subscribed(storage, batch_size=1) as feed:
        await anext(feed)
        await anext(feed)
    return dump(dsn), submitted[:1], submitted[1:]


async def test_it_resumes_after_a_restore_into_the_same_cluster(dsn, empty_dsn, storage, client):
    script, _, unread = await dump_in_mid_batch(dsn, storage, client)
    restore(script, empty_dsn)
    async with await PostgresStorage.connect(empty_dsn) as copy, subscribed(copy) as feed:
        new = await submit(Client(copy, plugins=[]))
        assert await ids(feed) + await ids(feed) == unread + new


async def test_in_another_cluster_it_says_why_it_cannot_resume(dsn, storage, client):
    script, read, unread = await dump_in_mid_batch(dsn, storage, client)
    with EmbeddedPostgres() as server:
        restore(script, server.dsn)
        async with await PostgresStorage.connect(server.dsn) as copy:
            with pytest.raises(SubscriptionError, match=r"cannot resume.*new name"):
                await anext(copy.subscribe("audit"))
            async with subscribed(copy, "audit-2") as feed:
                assert await ids(feed) == read + unread
                new = await submit(Client(copy, plugins=[]))
                assert await ids(feed) == new


async def test_restored_events_do_not_come_again_when_their_transaction_ids_do(storage, client, db):
    restored = await submit(client, 2)
    await db.execute("UPDATE runnerq.events SET tx = (tx::text::bigint + 50)::text::xid8")
    async with subscribed(storage) as feed, tailed(storage) as tail:
        assert await ids(feed) == restored
        await anext(tail)
        for _ in range(50):
            await db.execute("SELECT pg_current_xact_id()")
        new = await submit(client)
        assert await ids(feed) == await ids(tail) == new


async def test_it_needs_no_superuser(empty_dsn):
    url, role = urlsplit(empty_dsn), f"runnerq_test_{secrets.token_hex(6)}"
    admin = await asyncpg.connect(empty_dsn)
    await admin.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD '{role}';"
        f"GRANT CREATE ON DATABASE {url.path[1:]} TO {role}"
    )
    dsn = url._replace(netloc=f"{role}:{role}@{url.netloc.rpartition('@')[2]}").geturl()
    try:
        await PostgresStorage.migrate(dsn)
        async with await PostgresStorage.connect(dsn) as storage, subscribed(storage) as feed:
            submitted = await submit(Client(storage, plugins=[]))
            assert await ids(feed) == submitted
            assert [record.consuming for record in await storage.subscriptions()] == [True]
            await storage.drop_subscription("audit")
    finally:
        await admin.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")
        await admin.close()


async def test_a_backlog_costs_no_more_than_its_length(dsn, storage, client, db):
    backlog = await submit(client, 3000)
    delivered = []
    # An old snapshot keeps deleted rows in the index, where a careless scan meets them again.
    async with db.transaction(isolation="repeatable_read"):
        await db.execute("SELECT 1")
        async with subscribed(storage, batch_size=30) as feed:
            while len(delivered) < len(backlog):
                delivered += await ids(feed)
    assert delivered == backlog

    reads = await eventually(
        lambda: db.fetchval(
            "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes"
            "        WHERE relname IN ('undelivered', 'events'))"
            "     + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables"
            "        WHERE relname IN ('undelivered', 'events'))"
            " FROM pg_stat_user_tables WHERE relname = 'undelivered' AND n_tup_del = 2970"
        )
    )
    assert reads < 8 * len(backlog)


async def test_eight_writers_and_a_consumer_that_keeps_being_killed(dsn, client, db, start_worker):
    shared = await submit(client, 4)
    await start_worker(stepper)
    stop = asyncio.Event()

    async def write(seed):
        chance = random.Random(seed)
        connection = await asyncpg.connect(dsn)
        while not stop.is_set():
            transaction = connection.transaction()
            await transaction.start()
            await client.submit(stepper, connection=connection)
            await asyncio.sleep(chance.uniform(0, 0.3))
            await connection.execute(REPRIORITISE, chance.choice(shared))
            await asyncio.sleep(chance.uniform(0, 0.02))
            await (transaction.rollback() if chance.random() < 0.1 else transaction.commit())
        await connection.close()

    delivered = defaultdict(int)

    async def consume(enough):
        """Run a consumer until `enough(new events)`, and kill it."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.support.feed_consumer", dsn, "audit"),
            stdout=asyncio.subprocess.PIPE,
            cwd=ROOT,
        )
        new, killed = 0, False
        try:
            while line := await asyncio.wait_for(process.stdout.readline(), 2 * PATIENCE):
                id, seq = line.decode().split()
                assert int(seq) <= delivered[id] + 1, "an event overtook an earlier one"
                new += int(seq) > delivered[id]
                delivered[id] = max(delivered[id], int(seq))
                if not killed and enough(new):
                    process.kill()
                    killed = True
        finally:
            if not killed:
                process.kill()
            await process.wait()

    async with asyncio.TaskGroup() as writers:
        for seed in range(8):
            writers.create_task(write(seed))
        for count in (10, 45, 80, 115):
            await consume(count.__le__)
        stop.set()
    await eventually(
        lambda: db.fetchval(
            "SELECT bool_and(status = 'completed') FROM runnerq.activities WHERE type = 'stepper'"
        )
    )
    await submit(client)
    stored = dict(await db.fetch("SELECT id::text, seq FROM runnerq.activities"))
    await consume(lambda _: delivered == stored)
    assert delivered == stored
    assert await db.fetchval(
        "SELECT count(*) FROM runnerq.events a JOIN runnerq.events b USING (activity_id)"
        " WHERE b.seq = a.seq + 1 AND b.tx < a.tx"
    ), "no transactions committed out of order"
