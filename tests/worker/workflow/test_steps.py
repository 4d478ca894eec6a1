import asyncio
import threading
from dataclasses import dataclass
from decimal import Decimal

import pytest

from runnerq import (
    ActivityFailedError,
    NonRetryableError,
    RunAbortedError,
    StepFailedError,
    activity,
    events,
)
from tests.worker.workflow.conftest import assert_histories_fold, spy


@dataclass
class Receipt:
    total: Decimal


async def echo(value):
    return value


def fail_first_attempt(ctx):
    if ctx.attempt == 1:
        raise ConnectionError("try again")


async def test_a_replay_gets_the_same_typed_values_without_the_work(client, storage, serve):
    calls, runs = [], []

    async def charge(total) -> Receipt:
        calls.append("charge")
        return Receipt(total)

    def pair():
        calls.append(threading.current_thread() is threading.main_thread())
        return (1, 2)

    @activity(retry_delay=0)
    async def flow(ctx):
        runs.append(
            [
                await ctx.run("charge", charge, Decimal("1.10")),
                await ctx.run("pair", pair),
                await ctx.run("lambda", lambda: charge(Decimal(2)), returns=Receipt),
            ]
        )
        fail_first_attempt(ctx)

    await serve(flow)
    handle = await client.submit(flow)
    await handle.result()
    assert runs == [[Receipt(Decimal("1.10")), [1, 2], Receipt(Decimal(2))]] * 2
    assert calls == ["charge", False, "charge"]
    assert [
        (step.name, step.kind, step.result.data) for step in await storage.steps(handle.id)
    ] == [
        ("charge", "run", {"total": "1.10"}),
        ("pair", "run", [1, 2]),
        ("lambda", "run", {"total": "2"}),
    ]
    await assert_histories_fold(storage)


async def test_the_metadata_can_be_a_payload(client, serve):
    @activity
    async def flow(ctx):
        return await ctx.run("copy", echo, ctx.metadata)

    await serve(flow)
    assert await (await client.submit(flow, metadata={"by": "api"})).result() == {"by": "api"}


async def test_only_a_final_error_is_recorded(client, serve):
    calls, caught = [], []

    async def declined():
        calls.append("declined")
        raise NonRetryableError("card declined")

    async def flaky(ctx):
        calls.append("flaky")
        fail_first_attempt(ctx)

    @activity(retry_delay=0)
    async def flow(ctx):
        try:
            await ctx.run("charge", declined)
        except StepFailedError as error:
            caught.append(error)
        await ctx.run("flaky", flaky, ctx)
        raise caught[-1]

    seen = await serve(flow)
    with pytest.raises(ActivityFailedError, match="card declined") as raised:
        await (await client.submit(flow)).result()
    assert raised.value.status == "failed"
    assert calls == ["declined", "flaky", "flaky"]
    assert caught[0].failure == caught[1].failure
    assert [event.failure.type for event in seen.of(events.ActivityRetrying)] == ["ConnectionError"]
    assert [event.step for event in seen.of(events.StepFailed)] == ["charge"]


async def test_steps_that_outlive_a_failed_handler_are_recorded(client, serve):
    handler_failed, calls = asyncio.Event(), []

    async def outer(ctx):
        calls.append("outer")
        await handler_failed.wait()
        return await ctx.run("inner", echo, 7)

    async def broken(ctx):
        fail_first_attempt(ctx)

    @activity(retry_delay=0)
    async def flow(ctx):
        try:
            return await asyncio.gather(ctx.run("outer", outer, ctx), ctx.run("bad", broken, ctx))
        finally:
            handler_failed.set()

    await serve(flow)
    assert await (await client.submit(flow)).result() == [7, None]
    assert calls == ["outer"]


async def test_a_threaded_step_keeps_its_slot_through_a_timeout_and_is_recorded(client, serve):
    may_return, calls = threading.Event(), []

    def slow():
        calls.append("slow")
        may_return.wait(30)
        return "paid"

    @activity(timeout=0.2, retry_delay=0)
    async def flow(ctx):
        return await ctx.run("charge", slow)

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.RunAborted, reason="timeout")
    await client.submit(flow, delay=1000)  # a round trip, in which the run could have ended
    assert not seen.of(events.RunEnded)
    may_return.set()
    assert await handle.result() == "paid"
    assert calls == ["slow"]


@pytest.mark.parametrize("through_lambda", [False, True])
async def test_an_abort_cancels_the_step_and_no_other_starts(client, serve, through_lambda):
    hanging, refusals = asyncio.Event(), []

    async def hang():
        hanging.set()
        await asyncio.Event().wait()

    @activity
    async def flow(ctx):
        try:
            await ctx.run("hang", (lambda: hang()) if through_lambda else hang)  # noqa: PLW0108
        finally:
            try:
                await ctx.run("late", refusals.append, "it ran")
            except RunAbortedError as error:
                refusals.append(error.reason)

    seen = await serve(flow)
    handle = await client.submit(flow)
    await hanging.wait()
    await client.cancel(handle.id)
    await seen.wait(events.RunEnded)
    assert refusals == ["cancelled"]


async def test_system_exit_in_a_gathered_step_is_an_ordinary_failure(client, serve):
    async def leave():
        raise SystemExit(3)

    @activity(max_attempts=1)
    async def flow(ctx):
        await asyncio.gather(ctx.run("leave", leave), ctx.run("stay", echo, 1))

    await serve(flow)
    with pytest.raises(ActivityFailedError, match="SystemExit"):
        await (await client.submit(flow)).result()


@pytest.mark.parametrize("call", ["step", "wait", "spawn"])
async def test_a_run_that_lost_its_claim_records_nothing(client, storage, db, serve, call):
    @activity
    async def flow(ctx):
        await db.execute("UPDATE runnerq.activities SET token = 1")
        if call == "step":
            await ctx.run("late", echo, 1)
        elif call == "wait":
            await ctx.sleep("late", 0)
        else:
            await ctx.spawn(flow, step="late")

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.RunEnded)
    assert len(seen.of(events.ClaimLost)) == 1
    assert await storage.steps(handle.id) == []
    assert len(await storage.list()) == 1


async def test_checkpoints_of_many_activities_share_a_statement(client, storage, serve):
    together = asyncio.Barrier(50)

    @activity
    async def flow(ctx):
        return await ctx.run("meet", together.wait)

    batches = spy(storage, "checkpoint")
    await serve(flow, concurrency=50)
    handles = await client.submit_many(flow, [None] * 50)
    assert sorted(await asyncio.gather(*(each.result() for each in handles))) == list(range(50))
    assert len(batches) <= 2


async def test_a_replay_loads_its_checkpoints_in_one_query(client, storage, serve):
    @activity(retry_delay=0)
    async def flow(ctx):
        values = await asyncio.gather(*(ctx.run(f"step-{n}", echo, n) for n in range(100)))
        fail_first_attempt(ctx)
        return [*values, await ctx.run("last", echo, 100)]

    loads = spy(storage, "load_history")
    await serve(flow)
    assert await (await client.submit(flow)).result() == list(range(101))
    assert len(loads) == 1
    await assert_histories_fold(storage)
