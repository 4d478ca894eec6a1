"""Schedules with `every=` and `overlap="skip"`."""

from datetime import timedelta

import pytest

from runnerq import ConfigurationError, activity, events
from tests.support.old_release import old_release


@activity
async def tick(ctx, waits: bool = False) -> None:
    if waits:
        await ctx.wait_for_signal("go")


async def test_ticks_keep_to_their_grid_through_restarts_and_pauses(runnerq_env):
    env, hour = runnerq_env, timedelta(hours=1)
    env.worker(tick)
    began = await env.now()
    first = await env.client.schedules.set("t", tick, every=hour)
    assert (first.every, first.overlap) == (3600, "allow")
    assert first.next_at >= began + hour
    await env.skip_time(1.5 * hour)
    await env.run_until_idle()
    assert (await env.client.schedules.set("t", tick, every=3600)).next_at == first.next_at + hour
    await env.client.schedules.pause("t")
    await env.skip_time(2 * hour)
    await env.client.schedules.resume("t")
    await env.skip_time(hour)
    await env.run_until_idle()
    assert [each.due_at - first.next_at for each in await env.storage.list()] == [
        3 * hour,
        0 * hour,
    ]


async def test_a_tick_is_skipped_while_the_last_is_unfinished(runnerq_env):
    env = runnerq_env
    await env.client.schedules.set("t", tick, True, every=60, overlap="skip", catch_up="all")
    await env.skip_time(190)
    env.worker(tick)
    assert (await env.wait_for(events.TicksSkipped)).count == 2
    await env.skip_time(60)
    assert (await env.wait_for(events.TicksSkipped, count=2)).count == 1
    running = await env.client.schedules.trigger("t")
    assert (running.created, len(await env.storage.list())) == (False, 1)

    await running.signal("go")
    await running.result(30)
    await env.skip_time(60)
    await env.run_until_idle()
    assert [each.status for each in await env.storage.list()] == ["waiting", "completed"]


async def test_the_last_release_sees_only_what_it_can_fire(client, dsn):
    listed = "return [(each.name, each.paused) for each in await client.schedules.list()]"
    await client.schedules.set("a", tick, cron="@daily")
    await client.schedules.pause("a")
    await client.schedules.set("a", tick, cron="@daily", overlap="skip")
    await client.schedules.set("b", tick, every=1)
    assert await old_release().client(dsn, listed) == []
    await client.schedules.set("a", tick, cron="@daily")
    await client.schedules.delete("b")
    assert await old_release().client(dsn, listed) == [["a", True]]
    assert len(await client.schedules.list()) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "cron or every"),
        ({"cron": "@daily", "every": 5}, "not both"),
        ({"every": 0}, "at least 0.1 s"),
        ({"every": 5, "timezone": "Europe/Paris"}, "takes no timezone"),
        ({"every": 5, "overlap": "never"}, "one of allow, skip"),
    ],
)
async def test_refusals(client, settings, message):
    with pytest.raises(ConfigurationError, match=message):
        await client.schedules.set("t", tick, **settings)


async def test_one_call_that_repeats_a_key_starts_one_unfinished(client):
    options = {"idempotency_key": "k", "on_duplicate": "return_unfinished"}
    handles = await client.submit_many(tick, [False] * 3, **options)
    assert [handle.created for handle in handles] == [True, False, False]


async def test_a_name_that_the_last_release_sets_again_is_still_one_schedule(runnerq_env):
    env = runnerq_env
    await env.client.schedules.set("t", tick, every=60)
    again = """
        from runnerq import Activity
        await client.schedules.set("t", Activity("tick"), False, cron="@yearly")
    """
    await old_release().client(env.dsn, again)
    assert [each.every for each in await env.client.schedules.list()] == [None]
    await env.skip_time(90)
    env.worker(tick)
    await env.run_until_idle()
    assert not await env.storage.list()
