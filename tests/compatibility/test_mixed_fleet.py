"""The real 0.1.0, in processes of its own, before, during and after an upgrade."""

import asyncio
import json

import pytest

from runnerq import Client, __version__
from runnerq.postgres import PostgresStorage
from runnerq.postgres.schema import bundle
from tests.compatibility import mixed_fleet
from tests.compatibility.mixed_fleet import part, relay
from tests.support.dumps import dump
from tests.support.old_release import old_release
from tests.support.schemas import CURRENT, connected, later, schema_of
from tests.support.watching import PATIENCE, eventually

OLD = "0.1.0"
APP = mixed_fleet.__name__
START = "return (await client.submit(Activity('relay'))).id"
FINISH = """
    await client.signal(UUID(id), "baton", "passed")
    while (record := await storage.get_activity(UUID(id))).finished_at is None:
        await asyncio.sleep(0.02)
    return record.status
"""
# Runs workflows, four at a time, until the activity `stop` is cancelled.
KEEP_BUSY = """
    from tests.compatibility.mixed_fleet import relay

    async def lane():
        results = []
        while (await storage.get_activity(UUID(stop))).status != "cancelled":
            handle = await client.submit(relay)
            await client.signal(handle.id, "baton", "passed")
            results.append(await handle.result(30))
        return results

    return sum(await asyncio.gather(*(lane() for _ in range(4))), [])
"""
FINISHED = "SELECT count(*) FROM runnerq.activities WHERE type = 'relay' AND status = 'completed'"
BUILD_IS_WAITING = "SELECT count(*) FROM pg_stat_progress_create_index WHERE phase LIKE 'waiting%'"
NEXT_RELEASE = later(
    """
ALTER TABLE runnerq.activities ADD COLUMN added text;
CREATE INDEX CONCURRENTLY activities_added ON runnerq.activities (added) WHERE added IS NOT NULL;
"""
)


@pytest.fixture
def old():
    return old_release(OLD)


def ran_by(before, after):
    return {"before": before, "baton": "passed", "parts": [after, after], "after": after}


async def parked(storage, id):
    async def is_waiting():
        return (await storage.get_activity(id)).status == "waiting"

    await eventually(is_waiting)


async def test_the_old_processes_import_nothing_of_this_checkout(old):
    program = """
import importlib.metadata, importlib.util, json, sys
import runnerq.cli, runnerq.observers, runnerq.postgres
ours = [module for name, module in sys.modules.items() if name.startswith("runnerq")]
print(json.dumps({
    "versions": [runnerq.__version__, importlib.metadata.version("runnerq")],
    "files": [module.__file__ for module in ours],
    "leaked": list(filter(importlib.util.find_spec, ["runnerq.data", "runnerq.rules"])),
}))"""
    seen = json.loads(await old.python("-c", program))
    assert seen["versions"] == [OLD, OLD] != [__version__] * 2
    assert {file.startswith(str(old.folder)) for file in seen["files"]} == {True}
    assert seen["leaked"] == []


async def test_its_worker_and_client_carry_on_through_an_upgrade(old, empty_dsn, monkeypatch):
    await old.cli(empty_dsn, "migrate")
    stop = await old.client(empty_dsn, "return (await client.submit(Activity('unserved'))).id")
    async with connected(empty_dsn) as db, connected(empty_dsn) as reader:

        async def more_workflows_finish():
            goal = await db.fetchval(FINISHED) + 8
            await eventually(lambda: load.done() or db.fetchval(f"SELECT ({FINISHED}) >= {goal}"))

        async with old.worker(empty_dsn, APP, wait_grace=0, plugins=["fleet"]):
            load = asyncio.create_task(old.client(empty_dsn, KEEP_BUSY, stop=stop))
            await more_workflows_finish()
            assert await PostgresStorage.migrate(empty_dsn) == CURRENT.version - 14
            await more_workflows_finish()

            # An old snapshot holds the next one open, so that work provably goes on meanwhile.
            monkeypatch.setattr(bundle, "current", lambda: NEXT_RELEASE)
            async with reader.transaction(isolation="repeatable_read"):
                await reader.execute("SELECT")
                upgrade = asyncio.create_task(PostgresStorage.migrate(empty_dsn))
                await eventually(lambda: db.fetchval(BUILD_IS_WAITING))
                await more_workflows_finish()
                assert not upgrade.done()
            assert await upgrade == 1
            await more_workflows_finish()

            async with await PostgresStorage.connect(empty_dsn) as storage:
                await Client(storage, plugins=[]).cancel(stop)
                results = await load
                assert {verdict.result async for verdict in storage.verify()} == {"ok"}
        assert await db.fetchval("SELECT count(*) FROM runnerq.executors") == 1
    assert len(results) >= 32
    assert results == [ran_by(OLD, OLD)] * len(results)


async def test_what_it_starts_is_finished_by_this_release(old, empty_dsn, start_worker):
    await old.cli(empty_dsn, "migrate")
    async with old.worker(empty_dsn, APP, wait_grace=0), connected(empty_dsn) as db:
        id = await old.client(empty_dsn, START)
        await eventually(lambda: db.fetchval("SELECT status = 'waiting' FROM runnerq.activities"))

    await PostgresStorage.migrate(empty_dsn)
    async with await PostgresStorage.connect(empty_dsn) as storage:
        worker = await start_worker(relay, part, storage=storage)
        client = Client(storage, plugins=[])
        await client.signal(id, "baton", "passed")
        assert await client.handle(relay, id).result(PATIENCE) == ran_by(OLD, __version__)
        await worker.stop()


async def test_it_starts_on_the_new_schema_and_finishes_this_releases_work(
    old, dsn, storage, client, start_worker
):
    worker = await start_worker(relay, part, wait_grace=0)
    handle = await client.submit(relay)
    await parked(storage, handle.id)
    await worker.stop()

    async with old.worker(dsn, APP):
        assert await old.client(dsn, FINISH, id=handle.id) == "completed"
    assert await handle.result(PATIENCE) == ran_by(__version__, OLD)
    assert {verdict.result async for verdict in storage.verify()} == {"ok"}


async def test_its_migrate_and_repair_harm_nothing(old, dsn, db, client, start_worker):
    worker = await start_worker(relay, part, wait_grace=0)
    finished, waiting = await client.submit_many(relay, [None, None])
    await client.signal(finished.id, "baton", "passed")
    await finished.result(PATIENCE)
    await parked(client.storage, waiting.id)
    await worker.stop()
    schema, data = await schema_of(dsn), sorted(dump(dsn, "--data-only").split("\n"))

    assert "Nothing to do" in await old.cli(dsn, "migrate")
    await db.execute("UPDATE runnerq.activities SET priority = 0 WHERE id = $1", waiting.id)
    assert "1 repaired" in await old.cli(dsn, "verify", "--repair")
    assert await schema_of(dsn) == schema
    assert sorted(dump(dsn, "--data-only").split("\n")) == data


async def test_a_migration_can_turn_it_away(old, dsn, monkeypatch):
    monkeypatch.setattr(bundle, "current", lambda: later("-- oldest library: 0.2.0"))
    await PostgresStorage.migrate(dsn)
    assert "upgrade runnerq" in await old.cli(dsn, "list", code=1)
    await (await PostgresStorage.connect(dsn)).close()
