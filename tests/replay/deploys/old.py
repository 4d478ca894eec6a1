from runnerq import activity
from tests.replay.deploys import order


async def handler(ctx):
    async def mail():
        return "mail"

    await order(ctx, mail)


rolling = activity(handler, name="rolling", max_attempts=None)
pinned = activity(handler, name="pinned", max_attempts=None, pinned=True)
