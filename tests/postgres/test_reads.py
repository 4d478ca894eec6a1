"""Reading stored state."""

import dataclasses
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

import pytest

from runnerq import Activity, ConfigurationError, Status, Storage, Stored, activity, events
from runnerq.postgres import PostgresStorage
from tests.support.watching import Recording, eventually

Unserved = Activity("unserved")


def next_day(day: date) -> date:
    return day + timedelta(days=1)


@activity
async def plan(ctx, day: date) -> date:
    return await ctx.run("next", next_day, day)


@activity
async def parent(ctx):
    await (await ctx.spawn(Unserved, step="child")).result()


def ids(records):
    return [record.id for record in records]


def test_reads_are_no_part_of_the_protocol():
    for read in ("list", "get_activity", "get_input", "get_result", "steps", "events", "stats"):
        assert hasattr(PostgresStorage, read)
        assert not hasattr(Storage, read)


async def test_payloads_come_back_as_stored_and_only_on_their_queue(
    client, dsn, storage, start_worker
):
    handle = await client.submit(plan, date(2030, 1, 1), priority="high", metadata={"a": "b"})
    assert await storage.get_result(handle.id) is None
    await start_worker(plan)
    await handle.result(30)

    id = str(handle.id)
    assert await storage.get_input(id) == Stored("2030-01-01", "json-v1")
    assert await storage.get_result(id) == Stored("2030-01-02", "json-v1")
    (step,) = await storage.steps(id)
    assert (step.name, step.kind, step.result) == ("next", "run", Stored("2030-01-02", "json-v1"))

    row = await storage.get_activity(id)
    assert (row.id, row.root_id, row.parent_id, row.depth) == (handle.id, handle.id, None, 0)
    assert (row.type, row.attempt, row.priority, row.metadata) == ("plan", 1, "high", {"a": "b"})
    assert row.status is Status.COMPLETED
    assert row.created_at == row.due_at < row.finished_at
    assert row.last_error is row.progress is None
    assert await storage.list() == [row]
    assert "2030-01" not in str(row.to_dict())

    async with await PostgresStorage.connect(dsn, queue="elsewhere") as elsewhere:
        assert await elsewhere.list() == await elsewhere.stats() == []
        for reader, unknown in ((storage, uuid4()), (elsewhere, id)):
            for read in (reader.get_activity, reader.get_input, reader.get_result):
                assert await read(unknown) is None
            assert await reader.steps(unknown) == await reader.events(unknown) == []


async def test_list_filters_and_pages_newest_first(client, storage, start_worker):
    older = ids(await client.submit_many(Unserved, range(101)))
    heard = Recording(await start_worker(parent, wait_grace=0))
    root = await client.submit(parent)
    await heard.wait(events.ActivityParked)

    assert ids(await storage.list(roots_only=True, status="waiting")) == [root.id]
    (child,) = await storage.list(parent_id=str(root.id))
    assert (child.type, child.depth, child.root_id) == ("unserved", 1, root.id)
    assert ids(await storage.list(type=parent)) == [root.id]
    assert await storage.list(type="parent", status=Status.PENDING) == []
    assert ids(await storage.list(roots_only=True, limit=2)) == [root.id, older[-1]]

    first = await storage.list()
    rest = await storage.list(after=first[-1].id)
    assert len(first) == 100
    assert ids(first + rest) == [child.id, root.id, *reversed(older)]
    for bad in ({"status": "done"}, {"limit": 0}, {"after": "x"}, {"type": "\0"}):
        with pytest.raises(ConfigurationError):
            await storage.list(**bad)


async def test_stats_give_depth_and_age_by_type_and_status(client, storage):
    await client.submit(Unserved, run_at=datetime.now(UTC) - timedelta(hours=1))
    await client.submit(Unserved)
    await client.submit(plan, date.min, delay=3600)
    stats = {(stat.type, stat.status): stat for stat in await storage.stats()}
    assert {key: stat.depth for key, stat in stats.items()} == {
        ("unserved", "pending"): 2,
        ("plan", "scheduled"): 1,
    }
    assert 3500 < stats["unserved", "pending"].oldest_due_age < 3800
    assert not stats["plan", "scheduled"].oldest_due_age


async def test_an_executor_is_live_draining_stopped_or_lost(storage, make_worker):
    async def statuses():
        return {each.snapshot.info.id: each.status for each in await storage.executors()}

    async def settled():
        return await statuses() == expected

    live, draining, stopped, lost = (make_worker(plan).snapshot() for _ in range(4))
    draining = dataclasses.replace(
        draining, state=dataclasses.replace(draining.state, draining=True)
    )
    await storage.save_executor(draining)
    await storage.save_executor(stopped, stopped=True)
    await storage.save_executor(lost, interval=0.001)
    await storage.save_executor(live)
    expected = {
        live.info.id: "live",
        draining.info.id: "draining",
        stopped.info.id: "stopped",
        lost.info.id: "lost",
    }
    await eventually(settled)
    latest = (await storage.executors())[0]
    assert (latest.snapshot, latest.last_seen.tzinfo) == (live, UTC)
