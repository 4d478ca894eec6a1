"""After a database is moved or restored, a subscription has no gap, or refuses with the remedy."""

import asyncio
import re
import shutil
import subprocess

import pytest

from runnerq import Client, Retention, SubscriptionError, Worker, events
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from tests.cli.conftest import Cli
from tests.postgres.test_feed import acknowledge, ids, submit, subscribed, tailed
from tests.support.dumps import dump, restore
from tests.support.schemas import connected
from tests.support.watching import Recording

SPEND = "DO $$ BEGIN FOR n IN 1 .. {} LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"


async def spend_transactions(dsn, count):
    async with connected(dsn) as db:
        await db.execute("SET synchronous_commit = off")
        await db.execute(SPEND.format(count))


async def latest_transaction(dsn):
    async with connected(dsn) as db:
        return int(await db.fetchval("SELECT pg_current_xact_id()::text"))


async def read_to_the_end(dsn):
    """Returns the activities, whose events the subscription `audit` has acknowledged."""
    async with await PostgresStorage.connect(dsn) as storage, subscribed(storage) as batches:
        submitted = await submit(Client(storage, plugins=[]), 20)
        await anext(batches)
        await acknowledge(storage, batches)
    return submitted


@pytest.fixture
def server():
    with EmbeddedPostgres() as server:
        yield server


@pytest.mark.parametrize("ahead", ["the source", "the target"])
async def test_a_move_that_leaves_the_sequences_behind(dsn, client, server, ahead):
    """Logical replication copies rows as a dump does, but for its `setval`s."""
    await spend_transactions(dsn, 300)
    old = await read_to_the_end(dsn) + await submit(client, 5)
    async with await PostgresStorage.connect(dsn) as source, subscribed(source) as batches:
        await anext(batches)  # rows of `undelivered`, under an id that the sequence gives again
    lead = await latest_transaction(dsn)
    if ahead == "the target":
        await spend_transactions(server.dsn, lead)
    restore(re.sub(r"SELECT pg_catalog.setval.*", "", dump(dsn)), server.dsn)

    async with await PostgresStorage.connect(server.dsn) as copy, tailed(copy) as tail:
        client = Client(copy, plugins=[])
        await client.cancel(old[-1])  # a later event, with an earlier position
        async with subscribed(copy, "audit-2", batch_size=13) as batches:
            first = await anext(batches)
            await copy.drop_subscription("audit")
            first += await anext(batches)
            assert sorted(event.activity_id for event in first) == [*old, old[-1]]
            assert [event.seq for event in first if event.activity_id == old[-1]] == [1, 2]
            await anext(tail)
            for count in (0, lead):
                await spend_transactions(server.dsn, count)
                new = await submit(client, 10)
                assert await ids(batches) == await ids(tail) == new


@pytest.mark.parametrize("behind", ["its cursor", "its unread events"])
async def test_a_dump_restored_into_a_physical_clone_that_is_behind(server, tmp_path, behind):
    data = server._folder / "data"
    server.stop()
    subprocess.run(["cp", "-a", data, tmp_path / "clone"], check=True)
    server.start()
    await PostgresStorage.migrate(server.dsn)
    await spend_transactions(server.dsn, 100)
    old = await read_to_the_end(server.dsn)
    cursor = await latest_transaction(server.dsn)
    if behind == "its unread events":
        await spend_transactions(server.dsn, 500)
        async with await PostgresStorage.connect(server.dsn) as source:
            old += await submit(Client(source, plugins=[]))
    script = dump(server.dsn)
    server.stop()
    shutil.rmtree(data)
    subprocess.run(["cp", "-a", tmp_path / "clone", data], check=True)
    server.start()
    if behind == "its unread events":
        await spend_transactions(server.dsn, cursor + 200 - await latest_transaction(server.dsn))
    restore(script, server.dsn)

    async with await PostgresStorage.connect(server.dsn) as clone:
        new = await submit(Client(clone, plugins=[]), 10)
        with pytest.raises(SubscriptionError, match=r"cannot resume.*new name"):
            await ids(clone.subscribe("audit"))
        await spend_transactions(server.dsn, 1000)
        if behind == "its cursor":
            with pytest.raises(SubscriptionError, match=r"cannot resume.*new name"):
                await ids(clone.subscribe("audit"))
        else:
            async with subscribed(clone) as batches:
                assert await ids(batches) == old[-1:] + new
        async with subscribed(clone, "audit-2") as batches:
            assert await ids(batches) == old + new


async def test_in_another_cluster_its_lag_doctor_and_retention_name_it(dsn, client, server):
    for id in await read_to_the_end(dsn):
        await client.cancel(id)
    await read_to_the_end(dsn)
    restore(dump(dsn), server.dsn)
    cli = Cli(server.dsn)
    (record,) = await cli.json("subscriptions", "list")
    assert (record["stranded"], record["lag"]) == (True, 60)
    assert "cannot resume" in (await cli("subscriptions", "list")).stdout
    (finding,) = [f for f in await cli.json("doctor", code=1) if f["check"] == "subscriptions"]
    assert finding["result"] == "problem"
    assert "'audit' cannot resume" in finding["detail"]

    async with await PostgresStorage.connect(server.dsn) as copy:
        worker = Worker(copy, retention=Retention(failed=1e-6, interval=0.05), plugins=[])
        heard = Recording(worker)
        async with worker, asyncio.timeout(30):
            await heard.wait(events.WorkerError)
            assert "subscription 'audit'" in str(heard.of(events.WorkerError)[0].error)
            assert len(await copy.list()) == 40
            await copy.drop_subscription("audit")
            await heard.wait(events.RetentionSwept)
