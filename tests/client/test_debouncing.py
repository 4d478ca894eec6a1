"""One client's debounced submits reach the database in the order in which they were made."""

import asyncio

from runnerq import Activity
from runnerq.testing.conformance.moves import claim

Job = Activity("job", key=lambda edit: edit[0], debounce=1e-6)


async def test_a_batch_that_is_divided_keeps_each_keys_order(client, storage, db):
    async with db.transaction():
        await client.submit(Job, "a0", connection=db)
        held, *free = [asyncio.create_task(client.submit(Job, e)) for e in ["a1", "b1", "b2", "b3"]]
        await asyncio.gather(*free)
    await held
    assert sorted(run.input for run in await claim(storage)) == ['"a1"', '"b3"']


async def test_a_long_burst_ends_with_its_last_input(client, storage):
    handles = await asyncio.gather(*(client.submit(Job, f"a{n}") for n in range(250)))
    assert [handle.created for handle in handles] == [True] + [False] * 249
    assert [run.input for run in await claim(storage)] == ['"a249"']
