"""The application that workers of two releases serve together. It uses only the API of 0.1.0.

Each has one attempt, so a single call that an upgrade breaks shows in the result.
"""

import runnerq
from runnerq import activity


async def release() -> str:
    return runnerq.__version__


@activity(max_attempts=1)
async def part(ctx) -> str:
    await ctx.sleep("nap", 0.01)
    return await ctx.run("release", release)


@activity(max_attempts=1)
async def relay(ctx) -> dict[str, str | list[str]]:
    """Says which release ran each of its stages. It stops for the signal `baton`."""
    before = await ctx.run("before", release)
    baton = await ctx.wait_for_signal("baton", type=str)
    await ctx.sleep("nap", 0.01)
    parts = await ctx.wait_all(await ctx.spawn_many(part, [None, None], step="parts"))
    after = await ctx.run("after", release)
    return {"before": before, "baton": baton, "parts": parts, "after": after}
