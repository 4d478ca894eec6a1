"""What a handler emits reaches its readers once, or again as a further attempt."""

import asyncio

import pytest

from runnerq import ActivityFailedError, ActivityNotFoundError, activity, events
from runnerq.activities import streams
from runnerq.data.ids import new_ids
from tests.support.watching import eventually
from tests.worker.workflow.conftest import NEVER, spy


async def read(handle, name="out", **options):
    async with asyncio.timeout(30):
        return [(i.value, i.step, i.attempt) async for i in handle.stream(name, **options)]


async def test_a_reader_follows_live_with_no_poll_and_can_resume(client, serve, monkeypatch):
    monkeypatch.setattr(streams, "POLL_INTERVAL", NEVER)

    @activity
    async def flow(ctx):
        for number in range(3):
            await ctx.emit("out", await ctx.receive("inbox"))
            await ctx.emit("status", number)

    await serve(flow)
    handle = await client.submit(flow, send=("inbox", "a\0"))
    assert await handle.latest("nothing") is None
    items = []
    async for item in handle.stream("out", type=str):
        items.append((item.offset, item.value))
        if item.offset < 3:
            await handle.send("inbox", str(item.offset))
    assert items == [(1, "a\0"), (2, "1"), (3, "2")]
    assert await read(handle, after=2) == [("2", None, 1)]
    assert await handle.latest("status", type=int) == 2
    with pytest.raises(ActivityNotFoundError):
        await read(client.handle(flow, new_ids(1)[0]))


async def test_a_replay_that_differs_stores_its_whole_sequence_anew(client, serve):
    @activity(retry_delay=0)
    async def flow(ctx):
        for value in {1: "abc", 2: "abcd", 3: "abX", 4: "abXY"}[ctx.attempt]:
            await ctx.emit("out", value)
        if ctx.attempt < 4:
            raise ConnectionError

    await serve(flow)
    items = await read(await client.submit(flow))
    assert "".join(f"{value}{attempt}" for value, _, attempt in items) == "a1b1c1d1a2b2X2Y2"


async def test_a_step_that_is_repeated_emits_again(client, serve):
    calls = []

    @activity
    async def flow(ctx):
        async def speak(word):
            calls.append(word)
            await ctx.emit("out", word)
            if calls == ["a"]:
                raise ConnectionError

        await ctx.run("first", speak, "a", max_attempts=2, retry_delay=0)
        await ctx.sleep("replay", 0.05)
        await ctx.run("second", speak, "b")

    await serve(flow)
    items = await read(await client.submit(flow))
    assert items == [("a", "first", 1), ("a", "first", 2), ("b", "second", 1)]


async def test_emits_at_once_are_batched_and_keep_their_order(client, storage, serve):
    @activity
    async def flow(ctx):
        await asyncio.gather(*(ctx.emit("out", number) for number in range(1200)))
        for _ in range(3):
            await ctx.emit("large", "x" * 700_000)

    writes = spy(storage, "perform_acts")
    await serve(flow)
    handle = await client.submit(flow)
    await handle.result(30)
    assert [value for value, *_ in await read(handle)] == list(range(1200))
    assert (len(await read(handle, "large")), len(writes)) == (3, 4)
    assert len(await storage.events(handle.id)) == 3


async def test_a_write_that_is_repeated_stores_once(client, serve, proxy, proxied):
    @activity
    async def flow(ctx):
        for number in range(2):
            lost = proxy.swallow_reply(b"runnerq.perform_acts")
            await ctx.emit("out", number)
            await lost

    await serve(flow, storage=proxied)
    assert await read(await client.submit(flow)) == [(0, None, 1), (1, None, 1)]


async def test_a_run_that_has_lost_its_claim_emits_nothing(client, db, serve):
    @activity(max_attempts=1)
    async def flow(ctx):
        await db.execute("UPDATE runnerq.activities SET token = token + 1")
        await ctx.emit("out", "stale")

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.ClaimLost)
    assert await handle.latest("out") is None


async def test_misuse_and_the_limit(client, db, serve):
    @activity
    async def shared(ctx):
        await ctx.gather(ctx.emit("out", 1), ctx.emit("out", 2))

    @activity
    async def endless(ctx):
        await ctx.emit("out", "kept")
        await db.execute("UPDATE runnerq.stream_items SET length = 1000000")
        await ctx.emit("out", "refused")

    await serve(shared, endless)
    for flow, remedy in [(shared, "emit inside steps"), (endless, "limit of 1,000,000")]:
        with pytest.raises(ActivityFailedError, match=f"WorkflowError.*{remedy}"):
            await (handle := await client.submit(flow)).result(30)
    assert await read(handle) == [("kept", None, 1)]


async def test_progress_does_not_wait_for_a_heartbeat(client, storage, serve):
    @activity
    def flow(ctx):
        for done in (1, 2):
            ctx.progress(done)
            ctx.signal.wait_blocking(0.5 if done == 1 else NEVER)

    async def reported():
        progress = (await storage.get_activity(handle.id)).progress
        return progress and progress.done == 2

    await serve(flow, lease=2 * NEVER, heartbeat=NEVER)
    handle = await client.submit(flow)
    await eventually(reported)
