"""No wake-up is lost, whatever its order with the park, and none needs a hint."""

import asyncio
import os
import random

import pytest

from runnerq import Activity, Client, activity, events
from runnerq.storage.messages import Ending, Outcome, Wait, Write
from tests.support.watching import eventually
from tests.worker.workflow.conftest import NEVER, assert_histories_fold, rows_left

ROUNDS = int(os.environ.get("RUNNERQ_TEST_ROUNDS", "100"))
LANES = 4


@activity
async def child(ctx):
    return "result"


@activity
async def flow(ctx, awaits):
    if awaits == "signal":
        return await ctx.wait_for_signal("go")
    return await (await ctx.spawn(child, step="child")).result()


@pytest.mark.parametrize("awaits", ["signal", "result"])
@pytest.mark.parametrize("when", ["in the grace", "just before the park", "after the park"])
async def test_a_waiter_that_hears_no_hint_wakes(
    client, storage, deaf_storage, serve, start_worker, awaits, when
):
    arrived, parking = asyncio.Event(), asyncio.Event()
    exchange = deaf_storage.exchange

    async def hold_the_park(write, outcomes, *rest):
        if any(outcome.ending for outcome in outcomes):
            parking.set()
            await arrived.wait()
        return await exchange(write, outcomes, *rest)

    if when == "just before the park":
        deaf_storage.exchange = hold_the_park
    seen = await serve(flow, storage=deaf_storage, wait_grace=NEVER * (when == "in the grace"))
    handle = await client.submit(flow, awaits)
    if when == "in the grace":
        await eventually(lambda: storage.waits(handle.id))
    elif when == "just before the park":
        await parking.wait()
    else:
        await seen.wait(events.ActivityParked)

    if awaits == "signal":
        await client.signal(handle.id, "go", "signal")
    else:
        await start_worker(child)
        await eventually(lambda: storage.list(status="completed"))
    arrived.set()
    await seen.wait(events.ActivityCompleted)
    assert await handle.result() == awaits
    assert len(seen.of(events.ActivityParked)) == (when != "in the grace")


class Lane:
    """Plays both workers of one round after another, on a type of its own, through storage."""

    def __init__(self, storage, number):
        self.storage = storage
        self.client = Client(storage, plugins=[])
        self.type = Activity(f"lane-{number}", input=None, output=None)
        self.chance = random.Random(number)

    async def claim(self, count):
        """The claims on that many activities. A row that is locked just now is skipped."""
        claims = []
        async with asyncio.timeout(30):
            while len(claims) < count:
                reply = await self.storage.exchange(Write(), [], [self.type.name], count, NEVER)
                claims += reply.claims
        return [(claim.started.activity_id, claim.token) for claim in claims]

    async def end(self, run, ending=None):
        outcome = Outcome(*run, 0.0, None if ending else "null", ending)
        assert not (await self.storage.exchange(Write(), [outcome], [], 0, NEVER)).refused

    async def try_wait(self, wait):
        (state,) = (await self.storage.try_waits(Write(), [wait])).states
        return state

    async def wait_then_park(self, waiter, wait, pauses):
        await asyncio.sleep(pauses[0])
        state = await self.try_wait(wait)
        if not (state.over or state.missing):
            await asyncio.sleep(pauses[1])
            await self.end(waiter, Ending(events.ActivityParked, waits=[wait.name]))
        return state

    async def round(self):
        kind = self.chance.choice(["signal", "result", "wait_all", "wait_any"])
        count = {"signal": 0, "result": 1}.get(kind, 2)
        pauses = [self.chance.choice([0, self.chance.uniform(0, 0.01)]) for _ in range(4)]
        await self.client.submit_many(self.type, [None] * (count + 1))
        runs = sorted(await self.claim(count + 1))
        waiter = runs.pop(self.chance.randrange(len(runs)))  # so that ids lock in either order
        wait = Wait(*waiter, "it", kind, None, [id for id, _ in runs])

        async def arrive(pause, target):
            await asyncio.sleep(pause)
            await (self.end(target) if target else self.client.signal(waiter[0], "it"))

        state, *_ = await asyncio.gather(
            self.wait_then_park(waiter, wait, pauses),
            *map(arrive, pauses[2:], runs or [None]),
        )
        if not (state.over or state.missing):
            assert (await self.storage.get_activity(waiter[0])).status == "pending", kind
            (waiter,) = await self.claim(1)
            # Its targets were pinned from the first try, so retention cannot have taken them.
            assert (await self.try_wait(wait._replace(token=waiter[1]))).over, kind
        await self.end(waiter)
        return "deleted" if state.missing else "in time" if state.over else "parked"


@pytest.mark.timeout(600)
async def test_parks_race_signals_results_and_retention(storage, db):
    async def play(lane):
        return [await lane.round() for _ in range(ROUNDS // LANES)]

    lanes = asyncio.gather(*(play(Lane(storage, number)) for number in range(LANES)))
    swept = 0
    while not lanes.done():
        swept += (await storage.sweep(0, 0, None, 100)).trees
    endings = [ending for lane in await lanes for ending in lane]
    print({ending: endings.count(ending) for ending in set(endings)})
    assert {"in time", "parked"} <= set(endings)
    assert swept
    await assert_histories_fold(storage)
    while (await storage.sweep(0, 0, None, 100)).trees:
        pass
    assert await rows_left(db) == {}
