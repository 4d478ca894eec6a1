"""The order in which the ready waits of a race end."""

import asyncio
import random

from runnerq.worker.workflow.strands import Strand
from runnerq.worker.workflow.turns import Turns


async def ended_in_order(waits):
    """Each wait is a branch's number and the time at which it fell due."""
    turns, race, ended = Turns(lambda: asyncio.sleep(0)), object(), []
    branches = {number: Strand(None, None, str(number), {}, race) for number, _ in waits}

    async def end(number, due):
        async with turns.taken(branches[number], due):
            ended.append((number, due))

    await asyncio.gather(*(end(*wait) for wait in waits))
    return ended


async def test_no_wait_ends_ahead_of_a_rival_that_fell_due_before_it():
    chance = random.Random(1)
    ended = await ended_in_order([(chance.randrange(3), chance.random()) for _ in range(60)])
    for position, (branch, due) in enumerate(ended):
        assert all(due < later for rival, later in ended[position:] if rival != branch)


async def test_comparisons_grow_no_faster_than_the_waits_of_a_branch():
    compared = 0

    class Due(float):
        def __lt__(self, other):
            nonlocal compared
            compared += 1
            return super().__lt__(other)

    await ended_in_order([(0, Due(n)) for n in range(500)] + [(1, Due(500))])
    assert compared < 500 * 30
