"""Keys under writes that race from several connections. RUNNERQ_TEST_SIZE=1000 is the full size."""

import asyncio
import itertools
import os
import random

import pytest

from runnerq import Activity, events
from runnerq.rules.options import PRIORITIES
from runnerq.storage.delivery import deliver
from runnerq.storage.messages import Outcome, Write
from runnerq.testing.conformance.moves import FAILED, HOUR, claim, end, id_of, new, resent
from tests.worker.workflow.conftest import assert_histories_fold

RACES = int(os.environ.get("RUNNERQ_TEST_SIZE", "60"))
Job = Activity("job")
RETRY = FAILED._replace(event=events.ActivityRetrying, delay=0)
DEADLOCKS = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"


class Race:
    """Moves made at almost the same moment, each on a connection of its own."""

    def __init__(self, storage):
        self.storage, self.dice, self.runs = storage, random.Random(1), []

    async def __call__(self, *moves):
        async def soon(move):
            await asyncio.sleep(self.dice.choice([0, 0, 0.001, 0.002, 0.004]))
            return await move

        return await asyncio.gather(*map(soon, moves))

    async def exchange(self, *done, wanted=3, ending=None):
        outcomes = [Outcome(id_of(run), run.token, 0, "null", ending) for run in done]
        reply = await deliver(
            lambda write: self.storage.exchange(write, outcomes, ["job"], wanted, HOUR),
            "racer",
            wait_if_busy=True,
        )
        self.runs += reply.claims

    def take_runs(self):
        runs, self.runs = self.runs, []
        return runs

    async def drain(self):
        """Runs all that a claim will give, one write at a time."""
        await self.exchange()
        ran = []
        while runs := self.take_runs():
            ran += runs
            await self.exchange(*runs)
        return ran


@pytest.fixture
async def race(storage, db):
    yield Race(storage)
    assert await storage.list(status=["pending", "scheduled", "running"]) == [], "stranded"
    await assert_histories_fold(storage)
    assert await db.fetchval(DEADLOCKS) == 0


@pytest.mark.parametrize("limit", [{"max_concurrent": 2}, {"rate": (2, HOUR)}])
async def test_no_limit_is_exceeded(client, race, limit):
    for number in range(RACES):
        await client.set_key_limit(Job, **limit)
        await client.submit_many(Job, range(4), key=f"key-{number}")
        await race(*(race.exchange(wanted=race.dice.randint(1, 3)) for _ in range(4)))
        await race.exchange()
        assert len(race.runs) == 2
        await race(client.clear_key_limit(Job), race.exchange(race.runs.pop(), wanted=1))
        await race.drain()


@pytest.mark.parametrize("held_by", ["order", "a limit", "a pause"])
async def test_no_job_is_stranded_as_its_key_comes_free(client, race, held_by):
    if held_by == "a limit":
        await client.set_key_limit(Job, 1)
    for _ in range(RACES):
        options = {"key": "k", "ordered": held_by == "order"}
        await client.submit(Job, 1, **options)
        await race.exchange()
        (holder,) = race.take_runs()
        if held_by == "a pause":
            await client.pause(Job, key="k")
        cancelling = race.dice.random() < 0.3
        _, late, *_ = await race(
            client.cancel(id_of(holder))
            if cancelling
            else race.exchange(holder, wanted=race.dice.randint(0, 1)),
            client.submit(Job, 2, priority=race.dice.choice(PRIORITIES), **options),
            client.resume(Job, key="k") if held_by == "a pause" else race.exchange(),
            race.exchange(),
        )
        assert [id_of(run) for run in await race.drain()] == [late.id]


async def test_no_ordered_pair_overlaps_or_swaps(client, storage, db, race):
    async def submit_slowly(number):
        async with db.transaction():
            await client.submit(Job, number, key="k", ordered=True, connection=db)
            await asyncio.sleep(0.003)

    for _ in range(RACES):
        priority = race.dice.choice(PRIORITIES)
        pair, *_ = await race(
            client.submit_many(Job, [1, 2], key="k", ordered=True, priority=priority),
            submit_slowly(3),
            race.exchange(),
            race.exchange(),
        )
        last = await client.submit(Job, 4, key="k", ordered=True, priority="critical")
        await race.exchange()
        ran = []
        while runs := race.take_runs():
            (run,) = runs
            ran.append(id_of(run))
            ending = RETRY if race.dice.random() < 0.1 else None
            await race(race.exchange(run, ending=ending), race.exchange())
            if not race.runs:
                await race.exchange()
        order = [id for id, _ in itertools.groupby(ran)]
        assert len(order) == len(set(order)) == 4
        assert order.index(pair[0].id) < order.index(pair[1].id) < order.index(last.id) == 3


async def test_no_last_debounced_input_is_lost(client, storage, db, race):
    async def submit_within(value):
        async with db.transaction():
            return await client.submit(Job, value, connection=db, **options)

    options = {"key": "k", "debounce": 1e-6}
    for _ in range(RACES):
        one, other = await race(client.submit(Job, 1, **options), submit_within(2))
        assert (one.id, one.created) == (other.id, not other.created)
        await race(client.submit(Job, 3, **options), race.exchange(), race.exchange())
        assert len(race.runs) <= 1
        assert (await race.drain())[-1].input == "3"


async def test_a_debounce_whose_reply_was_lost_is_not_applied_again(storage):
    def debounced(input):
        return new(input=input, key="k", debounce=1e-6)._replace(debounced=True)

    first, second, write = debounced("1"), debounced("2"), Write()
    await storage.submit(Write(), [first])
    original = await storage.submit(write, [second])
    await storage.submit(Write(), [debounced("3")])
    (run,) = await claim(storage)
    await end(storage, run)
    assert await storage.submit(resent(write), [second]) == original
    assert (original.ids, run.input, len(await storage.list())) == ([first.id], "3", 1)


@pytest.mark.parametrize("options", [{}, {"ordered": True}, {"debounce": 1e-6}])
async def test_an_open_transaction_delays_no_other_work_of_its_key(client, db, race, options):
    await client.set_key_limit(Job, 1)
    async with db.transaction():
        held = await client.submit(Job, 0, key="k", connection=db, **options)
        await client.submit(Job, 0, key="another", debounce=1e-6)
        for _ in range(RACES):
            await client.submit(Job, 1, key="k", ordered="ordered" in options)
            assert "k" in [run.key for run in await race.drain()]
        await client.submit(Job, 1, key="k", ordered=True)
        await race.exchange()
    await race.exchange()
    assert len(race.runs) == 1
    assert id_of((await race.drain())[-1]) == held.id
