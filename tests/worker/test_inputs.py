"""Leaving an input out is not the same as passing None."""

import pytest

from runnerq import Activity, SerializationError, activity
from tests.support.watching import PATIENCE


@activity
async def purge(ctx, keep_days: int | None = 30) -> int | None:
    return keep_days


@activity
def trim(ctx, most: int = 5) -> int:
    return most


@activity
async def lookup(ctx, id: int | None) -> str:
    return repr(id)


@activity
async def parent(ctx) -> int | None:
    return await (await ctx.spawn(purge, step="purge")).result()


async def test_the_handlers_default_applies(client, storage, start_worker):
    await start_worker(purge, trim, lookup, parent)
    await client.schedules.set("nightly", purge, cron="@yearly")
    handles = [
        await client.submit(purge),
        await client.submit(purge, None),
        await client.submit(purge, 7),
        await client.submit(Activity("purge")),
        await client.schedules.trigger("nightly"),
        await client.submit(parent),
        await client.submit(trim),
        await client.submit(lookup),
    ]
    results = [await handle.result(PATIENCE) for handle in handles]
    assert results == [30, None, 7, 30, 30, 30, 5, "None"]
    assert (await storage.get_input(handles[0].id)).data is None


async def test_an_input_that_is_needed_is_still_asked_for(client):
    for refused in (client.submit(trim, None), client.submit(Activity("trim", input=int))):
        with pytest.raises(SerializationError, match="missing or None"):
            await refused
