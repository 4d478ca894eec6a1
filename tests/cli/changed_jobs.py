"""One workflow, as it was and as various edits leave it."""

import contextlib
import os

from runnerq import Worker, activity


def version(step, before=lambda ctx, number: None):
    @activity(name="signup")
    async def signup(ctx, number: int) -> None:
        before(ctx, number)
        await ctx.run(f"{step}-{number}", lambda: "é 1e999", returns=str)
        await ctx.wait_for_signal("go")

    return signup


old = version("mail")
renamed = version("welcome", lambda ctx, number: print("chatter"))
deadly = version("mail", lambda ctx, number: number == 1 and os._exit(1))


@contextlib.asynccontextmanager
async def with_deps(storage):
    yield Worker(storage, [version("mail", lambda ctx, _: ctx.deps["key"])], deps={"key": 1})
