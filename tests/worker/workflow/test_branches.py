"""Steps and waits side by side in one handler."""

import asyncio
import itertools
import threading
import time

import pytest

from runnerq import ActivityFailedError, activity, events
from tests.support.watching import eventually
from tests.worker.workflow.conftest import NEVER, assert_histories_fold


async def echo(value):
    return value


async def with_gather(*branches):
    return await asyncio.gather(*branches)


async def with_task_group(*branches):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(branch) for branch in branches]
    return [task.result() for task in tasks]


async def first_of(*branches):
    tasks = [asyncio.create_task(branch) for branch in branches]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    return done.pop().result()


@pytest.mark.parametrize("together", [with_gather, with_task_group])
async def test_a_run_parks_only_once_its_steps_are_recorded(client, storage, serve, together):
    may_return, calls = threading.Event(), []

    def slow():
        calls.append("slow")
        return may_return.wait(30)

    async def chain(ctx):
        return [await ctx.run("slow", slow), await ctx.run("next", echo, "next")]

    @activity
    async def flow(ctx):
        return await together(
            ctx.wait_for_signal("a"), ctx.wait_for_signal("b"), ctx.sleep("nap", 0.1), chain(ctx)
        )

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.StepCompleted, step="nap")
    assert not seen.of(events.ActivityParked)
    may_return.set()
    assert set((await seen.wait(events.ActivityParked)).waits) == {"a", "b"}
    assert {step.name for step in await storage.steps(handle.id)} == {"nap", "slow", "next"}
    await client.signal(handle.id, "b", 2)
    assert (await seen.wait(events.ActivityParked, 2)).waits == ("a",)
    await client.signal(handle.id, "a", 1)
    assert await handle.result() == [1, 2, None, [True, "next"]]
    assert calls == ["slow"]
    await assert_histories_fold(storage)


async def test_the_first_of_two_waits_is_not_lost_to_a_stalled_process(client, make_worker):
    async def stall_on_the_way_out(ctx):
        value = await ctx.wait_for_signal("yes")
        asyncio.get_running_loop().call_soon(time.sleep, 0.05)
        return value

    @activity
    async def flow(ctx):
        nested = with_gather(with_task_group(stall_on_the_way_out(ctx)))
        return await first_of(nested, ctx.wait_for_signal("no"))

    parks = []
    worker = make_worker(flow, wait_grace=0)
    worker.on(events.ActivityParked, parks.append)
    await worker.start()
    handle = await client.submit(flow)
    await eventually(lambda: parks)
    await client.signal(handle.id, "yes", 1)
    assert await handle.result(timeout=30) == [[1]]


async def test_a_branch_has_the_grace_for_work_between_its_steps(client, serve):
    async def ask(ctx):
        await ctx.run("prepare", echo, 1)
        await asyncio.sleep(0.05)
        await ctx.run("ask", client.signal, ctx.activity_id, "answer", 42)

    @activity
    async def flow(ctx):
        return await first_of(
            ctx.sleep("give-up", 10 * NEVER), with_gather(ask(ctx), ctx.wait_for_signal("answer"))
        )

    await serve(flow, wait_grace=NEVER)
    assert await (await client.submit(flow)).result(timeout=30) == [None, 42]


async def test_a_failure_beside_a_long_wait_is_not_taken_for_a_park(client, serve):
    async def broken():
        raise ConnectionError("no route")

    @activity(max_attempts=1)
    async def flow(ctx):
        try:
            await asyncio.gather(ctx.sleep("nap", 10 * NEVER), ctx.run("call", broken))
        except ConnectionError:
            await asyncio.sleep(0.1)
            raise

    await serve(flow, wait_grace=NEVER)
    with pytest.raises(ActivityFailedError, match="no route"):
        await (await client.submit(flow)).result(timeout=30)


async def test_a_timeout_beside_a_wait_is_not_taken_for_a_park(client, serve):
    @activity(max_attempts=1, timeout=0.3)
    async def flow(ctx):
        waiting = asyncio.create_task(ctx.wait_for_signal("stop"))
        try:
            await ctx.run("hang", asyncio.Event().wait)
        finally:
            await asyncio.sleep(0.1)
            waiting.cancel()

    await serve(flow, poll_interval=NEVER)
    with pytest.raises(ActivityFailedError, match="past its timeout"):
        await (await client.submit(flow)).result(timeout=30)


async def test_a_signal_reaches_a_busy_run_without_a_hint(client, serve, deaf_storage):
    async def keep_busy(ctx):
        for turn in itertools.count():
            await ctx.sleep(f"tick-{turn}", 0.02)

    @activity
    async def flow(ctx):
        return await first_of(keep_busy(ctx), ctx.wait_for_signal("stop"))

    seen = await serve(flow, storage=deaf_storage, wait_grace=0.1)
    handle = await client.submit(flow)
    await seen.wait(events.StepCompleted, 10)
    await client.signal(handle.id, "stop", "stopped")
    assert await handle.result(timeout=30) == "stopped"
