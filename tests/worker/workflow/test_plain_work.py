"""Work that is no step, beside a wait in asyncio's own groups: it is neither cut off nor lost."""

import asyncio
import time
from dataclasses import dataclass

import pytest

from runnerq import ActivityFailedError, Client, Worker, activity, events
from runnerq.postgres import PostgresStorage
from runnerq.worker.workflow import busyness
from tests.worker.workflow.conftest import NEVER

SLOW = 0.3


async def with_gather(ask, wait):
    return (await asyncio.gather(ask, wait))[1]


async def in_a_task_group(ask, wait):
    async with asyncio.TaskGroup() as group:
        group.create_task(ask)
        answer = group.create_task(wait)
    return answer.result()


async def with_wait(ask, wait):
    tasks = [asyncio.create_task(each) for each in (ask, wait)]
    await asyncio.wait(tasks)
    return tasks[1].result()


async def in_the_background(ask, wait):
    asking = asyncio.create_task(ask)
    try:
        return await wait
    finally:
        asking.cancel()


async def with_the_wait_in_the_background(ask, wait):
    waiting = asyncio.create_task(wait)
    await ask
    return await waiting


async def on_a_timer():
    await asyncio.sleep(SLOW)


async def in_a_thread():
    await asyncio.get_running_loop().run_in_executor(None, time.sleep, SLOW)


@pytest.mark.parametrize("work", [on_a_timer, in_a_thread])
@pytest.mark.parametrize(
    "together",
    [with_gather, in_a_task_group, with_wait, in_the_background, with_the_wait_in_the_background],
)
async def test_it_goes_on_to_its_step(client, serve, monkeypatch, together, work):
    monkeypatch.setattr(busyness, "SHORT_PATIENCE", 0.01)

    @activity
    async def flow(ctx):
        async def ask():
            await work()
            await ctx.run("ask", client.signal, ctx.activity_id, "answer", 42)

        return await together(ask(), ctx.wait_for_signal("answer"))

    await serve(flow)
    assert await (await client.submit(flow)).result(30) == 42


async def test_a_result_beside_an_open_wait_is_kept(client, db, serve):
    @activity
    async def flow(ctx):
        stop = asyncio.create_task(ctx.wait_for_signal("stop"))
        await asyncio.sleep(SLOW)
        stop.cancel()
        return "done"

    await serve(flow)
    assert await (await client.submit(flow)).result(30) == "done"
    assert not await db.fetch("SELECT FROM runnerq.waits")


async def test_a_cancelled_activity_shows_no_wait(client, storage, serve):
    @activity
    async def flow(ctx):
        await ctx.sleep("nap", NEVER)

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.ActivityParked)
    await client.cancel(handle.id)
    assert not await storage.waits(handle.id)


async def test_work_that_never_ends_times_out_and_names_the_remedy(client, serve):
    @activity(timeout=1.5, max_attempts=1)
    async def flow(ctx):
        await asyncio.gather(asyncio.sleep(NEVER), ctx.wait_for_signal("answer"))

    await serve(flow)
    with pytest.raises(ActivityFailedError, match=r"past its timeout.*ctx\.gather"):
        await (await client.submit(flow)).result(30)


async def test_a_ticker_delays_the_park_and_is_warned_of(client, serve, monkeypatch, caplog):
    monkeypatch.setattr(busyness, "SHORT_PATIENCE", 0.05)

    @activity
    async def flow(ctx):
        return await in_the_background(asyncio.sleep(NEVER), ctx.wait_for_signal("go"))

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.ActivityParked)
    assert "ctx.gather" in caplog.text
    await client.signal(handle.id, "go", 1)
    assert await handle.result(30) == 1


async def test_a_task_that_a_step_left_behind_holds_nothing_off(client, serve, caplog):
    left = []

    async def connect():
        left.append(asyncio.create_task(asyncio.sleep(NEVER)))

    @activity
    async def flow(ctx):
        await ctx.run("connect", connect)
        await ctx.sleep("nap", NEVER)

    seen = await serve(flow)
    await client.submit(flow)
    await seen.wait(events.ActivityParked)
    left[0].cancel()
    assert "ctx.gather" not in caplog.text


def drops_a_step(ctx):
    ctx.run("step", print)


def uses_a_sleep(ctx):
    return ctx.sleep("nap", 1).value


async def drops_it_in_a_step(ctx):
    await ctx.run("outer", drops_a_step, ctx)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("handler", [drops_a_step, uses_a_sleep, drops_it_in_a_step])
async def test_a_plain_function_cannot_drop_a_durable_call(client, serve, handler):
    await serve(flow := activity(handler))
    with pytest.raises(ActivityFailedError, match=r"as failed.*WorkflowError.*async def"):
        await (await client.submit(flow)).result(30)


async def test_a_plain_function_may_hand_a_durable_call_to_the_loop(client, serve):
    loop = asyncio.get_running_loop()

    @activity
    def flow(ctx):
        first = asyncio.run_coroutine_threadsafe(ctx.run("first", int, "1"), loop).result()
        return ctx.run("second", str, first)

    await serve(flow)
    assert await (await client.submit(flow)).result(30) == "1"


@dataclass(frozen=True)
class DeclinedError(Exception):
    code: int


@pytest.mark.parametrize("in_a_branch", [False, True])
async def test_a_frozen_exception_reaches_the_handler(client, serve, in_a_branch):
    async def decline():
        raise DeclinedError(51)

    def decline_in_a_thread():
        raise DeclinedError(52)

    @activity
    async def flow(ctx):
        codes = []
        for function in (decline, decline_in_a_thread):
            step = ctx.run(function.__name__, function)
            try:
                await (ctx.gather(step) if in_a_branch else step)
            except DeclinedError as error:
                codes.append(error.code)
        return codes

    await serve(flow)
    assert await (await client.submit(flow)).result(30) == [51, 52]


@pytest.mark.parametrize("place", ["another queue", "another database", "another storage"])
async def test_a_handle_from_elsewhere_gives_its_result(client, dsn, empty_dsn, serve, place):
    @activity
    async def double(ctx, number: int) -> int:
        return 2 * number

    @activity
    async def flow(ctx):
        near = await ctx.spawn(double, 4, step="near")
        never = await ctx.spawn(double, 0, step="never", delay=NEVER)
        return [
            await far[0].result(),
            await ctx.wait_all([far[1], near]),
            await ctx.wait_any([never, far[2]]),
        ]

    if place == "another database":
        await PostgresStorage.migrate(dsn := empty_dsn)
    queue = "other" if place == "another queue" else "default"
    async with PostgresStorage.connect(dsn, queue) as other, Worker(other, [double], plugins=[]):
        far = await Client(other, plugins=[]).submit_many(double, [1, 2, 3])
        await serve(flow, double)
        assert await (await client.submit(flow)).result(30) == [2, [4, 8], [1, 6]]
