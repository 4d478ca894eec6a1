"""Where a payload's warning points, and what becomes of it when warnings are errors."""

import asyncio
import enum

import pytest

from runnerq import Activity, SyncClient, activity

Level = enum.IntEnum("Level", "LOW")
Untyped = Activity("untyped")


async def test_it_points_at_the_line_that_submits_or_signals(client, dsn):
    def blocking():
        with SyncClient(dsn) as sync:
            sync.submit(Untyped, Level.LOW)

    with pytest.warns(UserWarning, match="the input of 'untyped'") as submitted:
        handle = await client.submit(Untyped, Level.LOW)
    with pytest.warns(UserWarning, match="signal 'go'") as signalled:
        await client.signal(handle.id, "go", [1, Level.LOW])
    with pytest.warns(UserWarning, match="Level") as blocked:
        await asyncio.to_thread(blocking)
    assert [each.filename for each in (*submitted, *signalled, *blocked)] == [__file__] * 3


@pytest.mark.filterwarnings("error::UserWarning")
async def test_as_an_error_it_stops_a_submit(client, storage):
    with pytest.raises(UserWarning, match="Level"):
        await client.submit(Untyped, Level.LOW)
    assert await storage.list() == []


@pytest.mark.filterwarnings("error::UserWarning")
async def test_as_an_error_it_repeats_nothing_in_a_worker(client, start_worker, caplog):
    effects = []

    def effect():
        effects.append(1)
        return Level.LOW

    @activity
    async def flow(ctx):
        await ctx.run("effect", effect)
        await ctx.spawn(Untyped, Level.LOW, step="child")
        await client.submit(Untyped, Level.LOW)
        return effect()

    await start_worker(flow)
    assert await (await client.submit(flow)).result(30) == 1
    assert len(effects) == 2
    assert caplog.text.count("is of type Level") == 4
