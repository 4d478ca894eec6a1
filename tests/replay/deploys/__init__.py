"""Two workflows in two versions, each a module that a worker process can serve."""

import asyncio
import functools
import os

import asyncpg


@functools.cache
def pool(dsn):
    return asyncio.ensure_future(asyncpg.create_pool(dsn, min_size=1, max_size=5))


def note(path, line):
    with open(path, "a") as ledger:  # noqa: PTH123
        ledger.write(line)


async def act(ctx, step, connection):
    """A row, which commits with the step, and a line for each run, which survives a kill."""
    await connection.execute("INSERT INTO effects VALUES ($1, $2)", ctx.activity_id, step)
    note(ctx.deps["ledger"], f"{ctx.activity_id} {step} {os.getpid()}\n")


async def do(ctx, step):
    if ctx.deps is None:  # in the replay check, which calls no step
        return await ctx.run(step, act, ctx, step, None)
    async with (await pool(ctx.deps["dsn"])).acquire() as connection:
        return await ctx.run(step, act, ctx, step, connection, connection=connection)


async def order(ctx, mail):
    await do(ctx, "reserve")
    await ctx.wait_for_signal("paid")
    await do(ctx, await mail())
    await ctx.wait_for_signal("packed")
    await do(ctx, "ship")
