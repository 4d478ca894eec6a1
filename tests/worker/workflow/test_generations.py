"""`continue_as_new`, and starting over."""

import contextlib

import pytest

from runnerq import ActivityFailedError, NonRetryableError, activity, events, fold
from tests.worker.workflow.conftest import NEVER, assert_histories_fold


@activity
async def child(ctx, fails: bool) -> None:
    if fails:
        raise NonRetryableError
    await ctx.wait_for_signal("go")


async def test_what_is_kept_and_what_is_dropped(client, storage, serve):
    @activity(retry_delay=0)
    async def flow(ctx, seen: list = ()) -> list:
        if ctx.attempt == 1 and not ctx.generation:
            raise ConnectionError
        key = await ctx.run("key", ctx.idempotency_key, "charge")
        seen = [*seen, [ctx.generation, ctx.attempt, key, await ctx.receive("inbox")]]
        await ctx.emit("out", "same")
        await ctx.wait_for_signal("each time")
        if ctx.generation == 1:
            return [*seen, await ctx.wait_for_signal("later")]
        await ctx.compensate(child, False, step="dropped")
        await ctx.spawn(child, False, step="carries on")
        with contextlib.suppress(BaseException):
            await ctx.gather(ctx.sleep("nap", NEVER), ctx.continue_as_new(seen))
        return ["swallowed"]

    seen = await serve(flow, child)
    handle = await client.submit(flow, idempotency_key="k", metadata={"a": "b"}, priority="high")
    for number in (1, 2):
        await handle.send("inbox", number)
    await handle.signal("later", "kept")
    await handle.signal("each time")
    continued = await seen.wait(events.ActivityContinued)
    await seen.wait(events.StepCompleted, 2, step="$receive:inbox:1")
    assert await handle.signal("each time")
    assert await handle.result(30) == [
        [0, 2, f"{handle.id}/charge", 1],
        [1, 1, f"{handle.id}.1/charge", 2],
        "kept",
    ]
    assert [(i.offset, i.generation) async for i in handle.stream("out")] == [(1, 0), (2, 1)]
    assert await client.find(flow, "k") == handle
    assert [each.finished_at for each in await storage.list(type=child)] == [None]
    history = await storage.events(handle.id)
    assert (
        fold(history) == fold(history[continued.seq - 1 :]) == await storage.get_activity(handle.id)
    )
    await assert_histories_fold(storage)


async def test_a_waiter_is_not_told_and_a_retry_leaves_old_failures(runnerq_env):
    env, mended = runnerq_env, []

    @activity
    async def flow(ctx):
        if not ctx.generation:
            await ctx.spawn(child, True, step="old")
            await ctx.continue_as_new()
        if not mended:
            raise NonRetryableError
        return "done"

    env.worker(flow, child)
    handle = await env.client.submit(flow)
    await env.run_until_idle()
    assert await handle.status() == "failed"
    mended.append(True)
    await env.client.retry(handle.id)
    assert await handle.result(30) == "done"
    assert [each.seq for each in await env.storage.list(type=child)] == [3]


async def test_starting_over_delivers_the_messages_and_emits_again(client, storage, serve):
    calls = []

    @activity
    async def flow(ctx):
        await ctx.run("step", calls.append, ctx.idempotency_key("step"))
        taken = [await ctx.receive("inbox") for _ in range(2 + ctx.generation)]
        await ctx.emit("out", taken[0])
        if not ctx.generation:
            raise NonRetryableError
        return taken

    chat = {"idempotency_key": "k", "on_duplicate": "return_unfinished"}
    handle = await client.submit(flow, **chat, send=("inbox", 1))
    await handle.send("inbox", 2)
    await client.submit(flow, **chat, send=("inbox", 3))
    await (await serve(flow)).wait(events.ActivityFailed)
    await client.retry(handle.id, fresh=True)
    assert await handle.result(30) == [1, 2, 3]
    assert len(set(calls)) == 2
    assert [(i.value, i.attempt) async for i in handle.stream("out")] == [(1, 1), (1, 2)]
    assert len(await storage.list()) == 1
    await assert_histories_fold(storage)


async def test_a_step_cannot_continue(client, serve):
    @activity
    async def flow(ctx):
        await ctx.run("step", ctx.continue_as_new)

    await serve(flow)
    with pytest.raises(ActivityFailedError, match="call it in the handler"):
        await (await client.submit(flow)).result(30)
