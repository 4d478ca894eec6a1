"""Retention of earlier generations, and of all that sagas and conversations store."""

import contextlib

import pytest

from runnerq import NonRetryableError, Retention, activity, events, fold
from runnerq.storage.messages import Bookmark
from tests.postgres.test_sweeps import sweep as counted_sweep

HOUR = 3600
TABLES = """activities events inputs steps waits dependencies idempotency_keys compensations inboxes
messages message_keys stream_items stream_writers continuations""".split()  # noqa: SIM905
CHAT = {"idempotency_key": "k", "on_duplicate": "return_unfinished"}


@activity
async def leaf(ctx) -> None:
    await ctx.emit("out", "leaf")


@activity
async def branch(ctx, lingers: bool) -> None:
    await (await ctx.spawn(leaf, step="leaf")).result()
    if lingers:
        await ctx.receive("go")


@activity
async def chat(ctx, awaits: str | None = None) -> None:
    if awaits:
        await ctx.deps.handle(branch, awaits).result()
    said = await ctx.receive("inbox")
    await ctx.emit("out", said)
    await ctx.compensate(leaf, step="undo")
    child = await ctx.spawn(branch, said == "linger", step="child")
    if said == "fail":
        raise NonRetryableError
    if said != "bye":
        await ctx.continue_as_new(str(child.id) if said == "await" else None)


@pytest.fixture
def env(runnerq_env):
    runnerq_env.worker(chat, branch, leaf, deps=runnerq_env.client)
    return runnerq_env


async def say(env, *messages):
    for message in messages:
        handle = await env.client.submit(chat, **CHAT, send=("inbox", message))
    await env.run_until_idle()
    return handle


async def sweep(env, ages=(None, None, HOUR), most=100, skip=2 * HOUR):
    await env.skip_time(skip)
    bookmark, batches = Bookmark(), []
    while bookmark.place or not batches:
        batches.append(await env.storage.sweep(*ages, most, bookmark))
    return batches


async def counts(db):
    found = {name: await db.fetchval(f"SELECT count(*) FROM runnerq.{name}") for name in TABLES}
    return {name: count for name, count in found.items() if count}


async def test_an_endless_conversation_stays_bounded(env, db):
    left = []
    for turns in (2, 7):
        handle = await say(env, *range(turns))
        batches = await sweep(env, most=2)
        assert max(batch.trees for batch in batches) <= 2
        assert sum(batch.activities for batch in batches) == 2 * turns
        left.append(await counts(db))
    assert left[0] == left[1]
    assert not left[0].keys() & {"continuations", "message_keys", "messages"}
    history = await env.storage.events(handle.id)
    assert isinstance(history[0], events.ActivityContinued)
    assert fold(history) == await env.storage.get_activity(handle.id)
    await say(env, "bye")
    assert [(i.offset, i.value) async for i in handle.stream("out")] == [(9, 6), (10, "bye")]


async def test_young_generations_stay(env):
    handle = await say(env, "old")
    await env.skip_time(2 * HOUR)
    await say(env, "young", "younger")
    await sweep(env, skip=0)
    await sweep(env, (None, None, 1), skip=5)  # a client may still repeat its send
    assert (await env.storage.events(handle.id))[0].generation == 1
    assert len(await env.storage.list(type=branch)) == 2
    assert (await env.storage.streams(handle.id))[0].length == 2


async def test_it_comes_back_for_a_child_that_finishes_later(env, db):
    await say(env, "linger", "linger", "other")
    await sweep(env, most=1)
    lingering = await env.storage.list(type=branch)
    assert [each.status for each in lingering] == ["waiting"] * 2
    for each in lingering:
        await env.client.send(each.id, "go")
    await env.run_until_idle()
    await sweep(env, skip=0)
    assert len(await env.storage.list(type=branch)) == 2
    await sweep(env)
    assert len(await env.storage.list()) == 1
    assert "continuations" not in await counts(db)


async def test_a_child_that_a_later_generation_depends_on(env):
    await say(env, "await")
    await sweep(env)
    assert len(await env.storage.list(type=branch)) == 1
    await say(env, "next")
    await sweep(env)
    assert not await env.storage.list(type=branch)


async def test_what_a_subscription_has_yet_to_read(env, db):
    await env.client.submit(leaf)
    async with contextlib.aclosing(env.storage.subscribe("audit")) as feed:
        await anext(feed)
    await say(env, 1, 2)
    before = await counts(db)
    await sweep(env)
    assert await counts(db) == before
    await env.storage.drop_subscription("audit")
    await sweep(env)
    assert not await env.storage.list(type=branch)


@pytest.mark.parametrize("held", ["chat", "leaf"])
async def test_what_is_locked_is_passed_over(env, db, held):
    await say(env, 1)
    await env.skip_time(2 * HOUR)
    async with db.transaction():
        await db.execute("SELECT FROM runnerq.activities WHERE type = $1 FOR UPDATE", held)
        assert not (await env.storage.sweep(None, None, HOUR, 100, Bookmark())).trees
    assert (await sweep(env))[0].trees == 1


async def test_a_long_stream_goes_in_bounded_batches(env, db):
    handle = await say(env, 1)
    await db.execute("""
        INSERT INTO runnerq.stream_items SELECT id, n, 0, n, 1, queue, 'long', '', '1'
        FROM runnerq.activities, generate_series(1, 25000) n WHERE type = 'chat'""")
    assert len(await sweep(env)) >= 3
    streams = await env.storage.streams(handle.id)
    assert [(each.length, each.offset) for each in streams] == [(1, 25000), (1, 1)]


async def test_swept_trees_leave_nothing(runnerq_env, db):
    env = runnerq_env
    for number, said in enumerate([1, "bye", 2, "fail", "unread"]):
        handle = await env.client.submit(chat, **CHAT, send=("inbox", said, f"key-{number}"))
    await handle.send("elsewhere", idempotency_key="by id")
    env.worker(chat, branch, leaf)
    await env.wait_for(events.MessagesHandedOn)
    await env.run_until_idle()
    await env.skip_time(HOUR)  # a compensation waits out the lease of a child that was cut off
    await env.run_until_idle()
    assert (await counts(db)).keys() >= set(TABLES) - {"waits"}
    await env.skip_time(2 * HOUR)
    env.worker(leaf, retention=Retention(completed=HOUR, failed=HOUR))
    await env.wait_for(events.RetentionSwept)
    assert await counts(db) == {}


async def test_a_backlog_costs_what_is_removed(env, db):
    await say(env, *range(40))
    await env.skip_time(2 * HOUR)
    reads, removed = await counted_sweep(db, (None, None, HOUR), 10)
    assert removed > 80
    assert sum(reads) < 150 * 40
    assert sum((await counted_sweep(db, (None, None, HOUR), 10))[0]) < 100
