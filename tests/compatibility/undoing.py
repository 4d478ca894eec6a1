"""A compensation, in 0.1.0's API."""

from runnerq import activity


@activity(name="undo")
async def undo(ctx, what: str) -> str:
    return what
