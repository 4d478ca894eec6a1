from runnerq import activity
from tests.replay.deploys import order


@activity(max_attempts=None)
async def rolling(ctx):
    async def mail():
        return "mail-v2" if await ctx.patched("v2") else "mail"

    await order(ctx, mail)


@activity(max_attempts=None, pinned=True)
async def pinned(ctx):
    async def mail():
        return "mail-v2"

    await order(ctx, mail)
