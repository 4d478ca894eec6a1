import asyncio
import uuid

import pytest

from runnerq import (
    ActivityCancelledError,
    ActivityFailedError,
    NonRetryableError,
    activity,
    events,
)
from tests.worker.workflow.conftest import NEVER, assert_histories_fold


@activity
async def double(ctx, number: int) -> int:
    return 2 * number


@activity(retry_delay=0)
async def told(ctx):
    """Returns what it is told, or fails as it is told."""
    order = await ctx.wait_for_signal(f"attempt-{ctx.attempt}")
    if order in ("retry", "fail"):
        raise (NonRetryableError if order == "fail" else ConnectionError)("as told")
    return order


@activity
async def await_other(ctx, id: uuid.UUID):
    return await ctx.deps.handle(told, id).result()


async def children(storage, handle):
    return [each.id for each in reversed(await storage.list(parent_id=handle.id))]


async def test_a_parent_completes_with_a_single_slot(client, storage, serve):
    runs = []

    @activity
    async def parent(ctx):
        one = await ctx.spawn(double, 1, step="one", priority="high")
        many = await ctx.spawn_many(double, [2, 3, 2], step="many", idempotency_key=str)
        none = await ctx.spawn_many(double, [], step="none")
        runs.append([(each.id, each.created) for each in (one, *many)])
        return [await one.result(), await ctx.wait_all(many), await ctx.wait_all(none)]

    await serve(parent, double, concurrency=1, wait_grace=0.05)
    handle = await client.submit(parent)
    assert await handle.result() == [2, [4, 6, 4], []]
    assert runs[1:]
    assert all(run == runs[0] for run in runs)
    assert [created for _, created in runs[0]] == [True, True, True, False]
    family = await storage.list(parent_id=handle.id)
    assert [(each.root_id, each.depth) for each in family] == [(handle.id, 1)] * 3
    assert [each.id for each in await storage.list(roots_only=True)] == [handle.id]
    await assert_histories_fold(storage)


async def test_a_finish_wakes_every_waiter_and_a_retry_none(client, storage, serve):
    seen = await serve(told, await_other, deps=client)
    target = await client.submit(told)
    waiters = await client.submit_many(await_other, [target.id] * 3)
    await seen.wait(events.ActivityParked, 4)
    await client.signal(target.id, "attempt-1", "retry")
    await seen.wait(events.ActivityParked, waits=("attempt-2",))
    assert not seen.of(events.ActivityWoken, activity_type="await_other")
    await client.signal(target.id, "attempt-2", "done")
    assert await asyncio.gather(*(each.result() for each in waiters)) == ["done"] * 3


async def test_a_failed_child_fails_its_parent_for_good(client, storage, serve):
    @activity
    async def parent(ctx):
        await ctx.wait_all(await ctx.spawn_many(told, [None, None], step="kids"))

    seen = await serve(parent, told)
    handle = await client.submit(parent)
    await seen.wait(events.ActivityParked, 3)
    first, second = await children(storage, handle)
    await client.signal(second, "attempt-1", "fail")
    await client.signal(first, "attempt-1", "fine")
    with pytest.raises(ActivityFailedError, match=f"{second} ended as failed.*as told") as raised:
        await handle.result()
    assert raised.value.status == "failed"
    assert not seen.of(events.ActivityRetrying)
    await assert_histories_fold(storage)


async def test_an_outcome_that_was_seen_stays_fixed(client, storage, serve):
    @activity
    async def parent(ctx):
        child = await ctx.spawn(told, step="child")
        with pytest.raises(ActivityCancelledError):
            await child.result()
        await ctx.wait_for_signal("go")
        for again in (child.result(), ctx.wait_all([child]), ctx.wait_any([child])):
            with pytest.raises(ActivityCancelledError):
                await again
        return "still cancelled"

    seen = await serve(parent, told)
    handle = await client.submit(parent, max_attempts=1)
    await seen.wait(events.ActivityParked, 2)
    (child,) = await children(storage, handle)
    await client.cancel(child)
    await seen.wait(events.ActivityParked, waits=("go",))
    await client.retry(child)
    await client.signal(handle.id, "go")
    assert await handle.result() == "still cancelled"


async def test_wait_any_keeps_its_winner(client, storage, serve):
    winners = []

    @activity
    async def parent(ctx):
        kids = await ctx.spawn_many(told, [None] * 3, step="kids")
        winners.append(await ctx.wait_any(kids))
        await ctx.wait_for_signal("go")
        return await ctx.wait_any(kids[:2])

    seen = await serve(parent, told)
    handle = await client.submit(parent)
    await seen.wait(events.ActivityParked, 4)
    kids = await children(storage, handle)
    await client.signal(kids[2], "attempt-1", "third")
    await seen.wait(events.ActivityParked, waits=("go",))
    for index in (1, 0):
        await client.signal(kids[index], "attempt-1", index)
        await seen.wait(events.ActivityCompleted, activity_id=kids[index])
    await client.signal(handle.id, "go")
    assert await handle.result() == [1, 1]
    assert winners == [(2, "third")] * 2


async def test_a_result_timeout_is_recorded_and_the_child_carries_on(client, storage, db, serve):
    timeouts = []

    @activity
    async def parent(ctx):
        child = await ctx.spawn(told, step="child")
        try:
            await child.result(timeout=0.05)
        except TimeoutError:
            timeouts.append(ctx.attempt)
        return await child.result(timeout=NEVER)

    seen = await serve(parent, told)
    handle = await client.submit(parent)
    await seen.wait(events.StepFailed)
    (child,) = await children(storage, handle)
    await seen.wait(events.ActivityParked, waits=(f"$result:{child}:2",))
    await client.signal(child, "attempt-1", "late")
    assert await handle.result() == "late"
    assert timeouts == [1, 1]
    assert await db.fetchval("SELECT waits FROM runnerq.dependencies") == []


async def test_a_child_that_is_retried_is_waited_for_again(client, storage, serve):
    @activity
    async def parent(ctx):
        return await ctx.wait_all(await ctx.spawn_many(told, [None, None], step="kids"))

    seen = await serve(parent, told)
    handle = await client.submit(parent)
    await seen.wait(events.ActivityParked, 3)
    first, second = await children(storage, handle)
    await client.cancel(first)
    await client.retry(first)
    await client.signal(second, "attempt-1", "b")
    await seen.wait(events.ActivityParked, 2, activity_id=handle.id)
    await client.signal(first, "attempt-1", "a")
    assert await handle.result() == ["a", "b"]


async def test_waiting_for_an_unknown_activity_fails_for_good(client, serve):
    await serve(await_other, deps=client)
    with pytest.raises(ActivityFailedError, match="no activity") as raised:
        await (await client.submit(await_other, uuid.uuid4())).result()
    assert raised.value.status == "failed"
