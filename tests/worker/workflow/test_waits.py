import asyncio
import contextlib
from dataclasses import dataclass
from datetime import timedelta

import pytest

from runnerq import ActivityFailedError, SignalTimeoutError, activity, events
from runnerq.worker.workflow import busyness, journal
from tests.support.watching import eventually, names
from tests.worker.workflow.conftest import NEVER, assert_histories_fold


@dataclass
class Decision:
    ok: bool


@activity
async def approval(ctx) -> Decision:
    return await ctx.wait_for_signal("approval", type=Decision)


async def test_a_long_sleep_parks_at_once_and_frees_everything(client, storage, db, serve):
    @activity
    async def flow(ctx):
        await ctx.sleep("cool-off", timedelta(days=1))

    seen = await serve(flow, wait_grace=NEVER)
    handle = await client.submit(flow)
    parked = await seen.wait(events.ActivityParked)
    await seen.wait(events.RunEnded)
    assert parked.waits == ("cool-off",)
    assert timedelta(hours=23) < parked.due_at - parked.at <= timedelta(days=1)
    assert [each.id for each in await storage.list(status="waiting")] == [handle.id]
    row = await db.fetchrow(
        "SELECT token, lease_expires_at, attempts_spent FROM runnerq.activities"
    )
    assert tuple(row) == (None, None, 0)


async def test_waits_that_end_within_the_grace_stay_in_the_process(client, storage, serve):
    @activity
    async def flow(ctx):
        await ctx.sleep("past", -5)
        await ctx.sleep("nap", 0.05)
        return await ctx.wait_for_signal("go")

    seen = await serve(flow, wait_grace=NEVER, poll_interval=NEVER)
    handle = await client.submit(flow)
    await seen.wait(events.StepCompleted, step="nap")
    await eventually(lambda: storage.waits(handle.id))
    await client.signal(handle.id, "go", 1)
    assert await handle.result() == 1
    assert len(seen.of(events.ActivityStarted)) == 1


async def test_a_parked_run_replays_with_no_attempt_spent(client, storage, serve):
    trace = []

    @activity(max_attempts=1)
    async def flow(ctx) -> Decision:
        try:
            return await approval.handler(ctx)
        except Exception:
            trace.append("except")
            raise
        finally:
            trace.append(f"finally {ctx.attempt}")

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.ActivityParked)
    await client.signal(handle.id, "another", 1)
    assert (await storage.get_activity(handle.id)).status == "waiting"
    await client.signal(handle.id, "approval", Decision(ok=True))
    assert await handle.result() == Decision(ok=True)
    assert trace == ["finally 1", "finally 1"]
    assert (await names(storage, handle.id))[2:] == [
        "activity_parked",
        "signal_received",
        "signal_received",
        "activity_woken",
        "activity_started",
        "step_completed",
        "activity_completed",
    ]
    await assert_histories_fold(storage)


async def test_a_deadline_is_fixed_when_first_reached(client, serve):
    durations = iter([NEVER, 0])

    @activity
    async def flow(ctx):
        await asyncio.gather(ctx.sleep("nap", next(durations)), ctx.wait_for_signal("poke"))

    seen = await serve(flow)
    handle = await client.submit(flow)
    first = await seen.wait(events.ActivityParked)
    await client.signal(handle.id, "poke")
    second = await seen.wait(events.ActivityParked, 2)
    assert (second.waits, second.due_at) == (("nap",), first.due_at)


async def test_the_latest_signal_wins_until_it_is_taken(client, serve):
    taken = []

    @activity
    async def flow(ctx):
        taken.append(await ctx.wait_for_signal("price"))
        await ctx.wait_for_signal("done")

    handle = await client.submit(flow)
    await client.signal(handle.id, "price", 1)
    await client.signal(handle.id, "price", 2)
    seen = await serve(flow)
    await seen.wait(events.ActivityParked)
    await client.signal(handle.id, "price", 3)
    await client.signal(handle.id, "done")
    await handle.result()
    assert taken == [2, 2]


async def test_a_signal_timeout_is_recorded_and_a_late_signal_changes_nothing(client, serve):
    outcomes = []

    @activity
    async def flow(ctx):
        try:
            outcomes.append(await ctx.wait_for_signal("approval", timeout=0.1))
        except SignalTimeoutError as error:
            outcomes.append(type(error))
            await ctx.wait_for_signal("done")
            raise

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.ActivityParked, waits=("done",))
    await client.signal(handle.id, "approval", True)
    await client.signal(handle.id, "done")
    with pytest.raises(ActivityFailedError, match="'approval' did not come") as raised:
        await handle.result()
    assert raised.value.status == "failed"
    assert outcomes == [SignalTimeoutError] * 2


async def test_a_wait_parks_before_it_would_time_its_run_out(client, serve):
    seen = await serve(approval, wait_grace=NEVER)
    handle = await client.submit(approval, timeout=1, retry_delay=0)
    await seen.wait(events.ActivityParked)
    await client.signal(handle.id, "approval", Decision(ok=False))
    assert await handle.result() == Decision(ok=False)


@pytest.mark.parametrize("then", ["return", "raise", "step"])
async def test_a_swallowed_park_parks_anyway(client, make_worker, then):
    effects, errors_seen = [], []

    class Tracer:
        @contextlib.contextmanager
        def around_run(self, ctx):
            try:
                yield
            except BaseException as error:
                errors_seen.append(error)
                raise

    @activity(max_attempts=1)
    async def flow(ctx):
        try:
            return await ctx.wait_for_signal("go")
        except BaseException:
            if then == "raise":
                raise ValueError("wrapped") from None
            if then == "step":
                await ctx.run("late", effects.append, "it ran")
            return "swallowed"

    worker = make_worker(flow, wait_grace=0)
    worker.observe(Tracer())
    worker.on(events.ActivityParked, lambda parked: client.signal(parked.activity_id, "go", "real"))
    await worker.start()
    assert await (await client.submit(flow)).result() == "real"
    assert effects == errors_seen == []


async def test_a_handler_that_never_hears_of_its_park_is_unwound(client, serve, monkeypatch):
    monkeypatch.setattr(journal, "UNWIND_PATIENCE", 0.01)
    monkeypatch.setattr(busyness, "SHORT_PATIENCE", 0.01)

    @activity(max_attempts=1)
    async def flow(ctx):
        inbox = asyncio.Queue()

        async def listen():
            inbox.put_nowait(await ctx.wait_for_signal("go"))

        listener = asyncio.create_task(listen())
        value = await inbox.get()
        await listener
        return value

    seen = await serve(flow)
    handle = await client.submit(flow)
    await seen.wait(events.ActivityParked)
    await client.signal(handle.id, "go", 5)
    assert await handle.result() == 5


async def test_a_cancel_ends_a_parked_workflow(client, storage, serve):
    seen = await serve(approval)
    handle = await client.submit(approval)
    await seen.wait(events.ActivityParked)
    await client.cancel(handle.id)
    with pytest.raises(ActivityFailedError, match="cancelled"):
        await handle.result()
    await assert_histories_fold(storage)
