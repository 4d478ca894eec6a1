"""The kit with messages, streams, step retries and snoozes."""

import asyncio

import pytest

from runnerq import Snooze, activity, events


@pytest.mark.parametrize("wait_grace", [0, 7200], ids=["parked", "in its slot"])
async def test_a_steps_backoff_is_skipped(runnerq_env, wait_grace):
    env, outages = runnerq_env, [ConnectionError(), ConnectionError()]

    def charge():
        if outages:
            raise outages.pop()

    @activity(timeout=None)
    async def flow(ctx):
        await ctx.run("charge", charge, max_attempts=3, retry_delay=600)

    env.worker(flow, wait_grace=wait_grace)
    handle = await env.client.submit(flow)
    for attempt in (1, 2):
        retrying = await env.wait_for(events.StepRetrying, step="charge", step_attempt=attempt)
        await env.skip_time(retrying.due_at)
    await env.run_until_idle(10)
    assert await handle.status() == "completed"


async def test_messages_and_a_stream_that_has_not_ended(runnerq_env):
    env = runnerq_env

    @activity
    async def counter(ctx):
        async for count in ctx.messages("inbox", type=int, idle=3600):
            await asyncio.gather(*(ctx.emit("out", n) for n in range(count)))

    @activity
    async def sender(ctx, to: str):
        await ctx.send(to, "inbox", 600, step="send")

    env.worker(counter, sender)
    handle = await env.client.submit(counter)
    assert await env.emitted(handle, "out") == []
    await handle.send("inbox", 2)
    await env.run_until_idle()
    assert await env.emitted(handle, "out", int) == [0, 1]
    other = await env.client.submit(sender, str(handle.id))
    await env.wait_for(events.MessageSent, sender_id=str(other.id), timeout=10)
    await env.run_until_idle()
    assert await env.emitted(handle, "out") == [0, 1, *range(600)]
    await env.skip_time(3600)
    await env.run_until_idle()
    assert await handle.status() == "completed"


async def test_a_snooze_is_skipped(runnerq_env):
    @activity
    async def later(ctx):
        raise Snooze(3600)

    runnerq_env.worker(later)
    await runnerq_env.client.submit(later)
    await runnerq_env.run_until_idle()
    await runnerq_env.skip_time(3600)
    await runnerq_env.wait_for(events.ActivitySnoozed, count=2, timeout=10)
