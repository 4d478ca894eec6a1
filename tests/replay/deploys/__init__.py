"""Two workflows in two versions, each a module that a worker process can serve."""

import os


def note(ctx, step):
    """One line for each time that a step has its effect, which survives a kill."""
    with open(ctx.deps, "a") as ledger:  # noqa: PTH123
        ledger.write(f"{ctx.activity_id} {step} {os.getpid()}\n")


async def do(ctx, step):
    await ctx.run(step, note, ctx, step)


async def order(ctx, mail):
    await do(ctx, "reserve")
    await ctx.wait_for_signal("paid")
    await do(ctx, await mail())
    await ctx.wait_for_signal("packed")
    await do(ctx, "ship")
