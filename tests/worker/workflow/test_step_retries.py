"""A step's own attempts, and `Snooze`."""

import asyncio
import threading

import pytest

from runnerq import (
    ActivityFailedError,
    NonRetryableError,
    RetryableError,
    Snooze,
    StepFailedError,
    activity,
    events,
)
from tests.worker.workflow.conftest import NEVER, assert_histories_fold


def failing(times, calls, error=ConnectionError):
    async def call() -> int:
        calls.append(None)
        if len(calls) <= times:
            raise error("down")
        return len(calls)

    return call


async def test_failures_spend_no_attempt_and_never_reach_the_handler(runnerq_env):
    env, calls, caught = runnerq_env, [], []

    @activity(max_attempts=1)
    async def flow(ctx):
        try:
            return await ctx.run(
                "call", failing(3, calls), max_attempts=None, retry_delay=3600, max_retry_delay=7200
            )
        except Exception as error:
            caught.append(error)

    env.worker(flow)
    handle = await env.client.submit(flow)
    for attempt, hours in [(1, 1), (2, 2), (3, 2)]:
        retrying = await env.wait_for(events.StepRetrying, step_attempt=attempt)
        await env.run_until_idle()
        assert (retrying.due_at - retrying.at).total_seconds() == pytest.approx(hours * 3600, 0.11)
        assert (len(calls), await handle.status()) == (attempt, "waiting")
        assert [wait.kind for wait in await env.storage.waits(handle.id)] == ["backoff"]
        await env.skip_time(8000)
    assert (await handle.result(30), caught) == (4, [])
    assert retrying in await env.storage.events(handle.id)
    await assert_histories_fold(env.storage)


async def test_the_last_failure_is_recorded_and_a_retry_resets_the_count(client, serve):
    calls = []

    @activity
    async def flow(ctx):
        return await ctx.run("call", failing(5, calls), max_attempts=3, retry_delay=0.01)

    await serve(flow)
    handle = await client.submit(flow)
    with pytest.raises(ActivityFailedError, match=r"as failed.*StepFailedError.*ConnectionError"):
        await handle.result(30)
    assert len(calls) == 3
    await client.retry(handle.id)
    assert await handle.result(30) == 6


async def test_the_error_may_be_final_or_choose_its_wait(client, serve):
    calls = []

    @activity
    async def flow(ctx):
        soon = failing(1, [], lambda message: RetryableError(message, retry_after=0))
        await ctx.run("soon", soon, max_attempts=2, retry_delay=NEVER)
        try:
            await ctx.run("final", failing(9, calls, NonRetryableError), max_attempts=9)
        except StepFailedError:
            return len(calls)

    await serve(flow)
    assert await (await client.submit(flow)).result(30) == 1


async def test_a_thread_that_timed_out_is_not_retried_while_it_lives(client, serve):
    may_end, log = threading.Event(), []

    def call() -> int:
        log.append("began")
        may_end.wait(30)
        log.append("ended")
        return len(log)

    @activity
    async def flow(ctx):
        return await ctx.run("call", call, max_attempts=None, timeout=0.2, retry_delay=0)

    seen = await serve(flow)
    handle = await client.submit(flow)
    assert "past its timeout of 0.2 s" in (await seen.wait(events.StepRetrying)).failure.message
    await (await client.submit(flow, delay=NEVER)).status()
    assert log == ["began"]
    may_end.set()
    await handle.result(30)
    assert log[:4] == ["began", "ended", "began", "ended"]


async def test_attempts_do_not_use_up_the_runs_timeout(client, storage, serve):
    @activity(timeout=1, max_attempts=1)
    async def flow(ctx):
        with pytest.raises(StepFailedError, match="TimeoutError"):
            await ctx.run("hang", asyncio.sleep, NEVER, max_attempts=6, timeout=0.2, retry_delay=0)

    await serve(flow)
    await (await client.submit(flow)).result(30)


async def test_a_further_attempt_replays_the_steps_inside_it(client, serve):
    inner, outer = [], []

    @activity
    async def flow(ctx):
        async def both():
            return [await ctx.run("inner", failing(0, inner)), await failing(2, outer)()]

        return await ctx.run("outer", both, max_attempts=3, retry_delay=0)

    await serve(flow)
    assert await (await client.submit(flow)).result(30) == [1, 3]


@pytest.mark.parametrize(
    ("misuse", "remedy"),
    [
        (lambda ctx: ctx.run("a", int, timeout=1), "no max_attempts"),
        (lambda ctx: ctx.run("a", int, max_attempts=0), "whole number"),
        (lambda ctx: ctx.run("a", int, base=2), "functools.partial"),
        (lambda ctx: ctx.run("a", lambda: ctx.run("b", int, max_attempts=2)), "the outer step"),
    ],
)
async def test_misuse(client, serve, misuse, remedy):
    @activity
    async def flow(ctx):
        await misuse(ctx)

    await serve(flow)
    with pytest.raises(ActivityFailedError, match=f"WorkflowError.*{remedy}"):
        await (await client.submit(flow)).result(30)


@pytest.mark.parametrize("where", ["handler", "step", "branch", "task group"])
async def test_a_snooze_spends_no_attempt(runnerq_env, where):
    env, calls = runnerq_env, []

    async def ask():
        calls.append(None)
        if len(calls) < 3:
            raise Snooze(3600)

    async def in_a_task_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(ask())

    @activity(max_attempts=1)
    async def flow(ctx):
        try:
            await {
                "handler": ask,
                "step": lambda: ctx.run("ask", ask, max_attempts=1),
                "branch": lambda: ctx.gather(ask(), ctx.sleep("nap", 60)),
                "task group": in_a_task_group,
            }[where]()
        except Exception:
            return "caught"
        return ctx.attempt

    env.worker(flow)
    handle = await env.client.submit(flow)
    for count in (1, 2):
        await env.wait_for(events.ActivitySnoozed, count=count)
        assert await handle.status() == "scheduled"
        await env.skip_time(3600)
    await env.run_until_idle()
    await env.skip_time(60)
    assert await handle.result(30) == 1
    await assert_histories_fold(env.storage)
