"""A pinned activity stays with the version that first started it."""

import pytest

from runnerq import Activity, ConfigurationError, InvalidStatusError, Worker, activity, events
from runnerq.storage.messages import Deployment, Ending, Outcome, Write
from tests.support.old_release import old_release
from tests.support.watching import Recording

Job = Activity("job")
BLUE = Deployment("blue", ["blue"], ["job"])


@activity(pinned=True)
async def flow(ctx, seen: list) -> list:
    while (order := await ctx.receive("inbox")) != "end":
        seen = [*seen, await ctx.run(f"by-{len(seen)}", str, ctx.deps)]
        if order == "continue":
            await ctx.continue_as_new(seen)
    return seen


async def claim(storage, deployment=Deployment(), wanted=10):  # noqa: B008
    return (await storage.exchange(Write("w"), [], ["job"], wanted, 60, deployment)).claims


async def pinned(client, count, version="blue"):
    handles = await client.submit_many(Job, [None] * count)
    for handle in handles:
        await client.repin(handle.id, version)
    return handles


async def test_it_keeps_its_version_until_it_continues(client, storage, start_worker):
    blue = await start_worker(flow, version="blue\n", deps="blue", wait_grace=0)
    heard = Recording(blue)
    handle = await client.submit(flow, [])
    assert (await heard.wait(events.ActivityStarted)).version == "blue"
    await heard.wait(events.ActivityParked)
    await start_worker(flow, version="green", deps="green", wait_grace=0, poll_interval=0.01)
    for turn in range(5):
        await handle.send("inbox", "go")
        await heard.wait(events.StepCompleted, step=f"by-{turn}")
    await blue.stop()

    bridge = await start_worker(flow, version="teal", serves=["blue"], deps="teal", wait_grace=0)
    heard = Recording(bridge)
    assert bridge.snapshot().info.serves == ("blue",)
    assert (await storage.get_activity(handle.id)).version == "blue"
    await handle.send("inbox", "continue")
    await handle.send("inbox", "end")
    assert await handle.result(30) == ["blue"] * 5 + ["teal"]
    assert (await storage.get_activity(handle.id)).version in ("teal", "green")
    assert {verdict.result async for verdict in storage.verify()} == {"ok"}


async def test_only_its_version_claims_it_until_it_is_repinned(client, storage):
    handle = await client.submit(Job)
    (first,) = await claim(storage, BLUE)
    released = Outcome(handle.id, first.token, 0, ending=Ending(events.ActivityReleased, 0))
    await storage.exchange(Write("w"), [released], [], 0, 60)
    green = Deployment("green", ["green"], ["job"])
    assert not await claim(storage)
    assert not await claim(storage, green)
    (stat,) = await storage.stats()
    assert stat.oldest_due_age is not None

    await client.repin(handle.id, "green")
    assert not await claim(storage, BLUE)
    (second,) = await claim(storage, green)
    await storage.exchange(Write("w"), [Outcome(handle.id, second.token, 0, "null")], [], 0, 60)
    with pytest.raises(InvalidStatusError, match="completed"):
        await client.repin(handle.id, None)
    assert {verdict.result async for verdict in storage.verify()} == {"ok"}


@pytest.mark.parametrize("limit", [{"max_concurrent": 3}, {"rate": (3, 60)}])
async def test_versions_share_their_types_limit_and_its_order(client, storage, limit):
    first = [*await pinned(client, 2), await client.submit(Job)]
    await pinned(client, 3)
    await client.submit_many(Job, [None] * 3)
    await client.set_limit(Job, **limit)
    assert {each.started.activity_id for each in await claim(storage, BLUE)} == {
        h.id for h in first
    }
    assert not await claim(storage, BLUE)


async def test_a_retiring_worker_finishes_its_work_and_pins_no_more(client, storage, start_worker):
    @activity
    async def plain(ctx) -> None: ...

    new, old = await client.submit_many(flow, [[], []])
    await client.repin(old.id, "blue")
    await old.send("inbox", "end")
    await start_worker(flow, plain, version="blue", retiring=True, deps="blue")
    await old.result(30)
    await (await client.submit(plain)).result(30)
    assert (await storage.get_activity(new.id)).attempt == 0
    with pytest.raises(ConfigurationError, match="retiring"):
        Worker(storage, [plain], retiring=True)


async def test_a_worker_of_the_last_release_never_claims_it(client, dsn, storage):
    await pinned(client, 1)
    free = await client.submit(Job)
    snippet = """
        from runnerq.storage import Write
        reply = await storage.exchange(Write("old"), [], ["job"], 10, 60)
        return [claim.started.activity_id for claim in reply.claims]
    """
    assert await old_release().client(dsn, snippet) == [str(free.id)]


async def test_a_pinned_activity_needs_a_version(storage):
    with pytest.raises(ConfigurationError, match="--app-version"):
        Worker(storage, [flow])
    with pytest.raises(ConfigurationError, match="serves must be a list"):
        Worker(storage, [flow], version="2", serves="1")
