"""One run through every workflow feature, for those that observe them."""

from runnerq import NonRetryableError, Snooze, activity, events

SECRET = "s3cret"


@activity(max_attempts=1)
async def refund(ctx, fails: bool) -> None:
    if fails:
        raise ConnectionError("down\0")


@activity
async def talk(ctx, secret: str) -> None:
    if not ctx.generation:
        await ctx.continue_as_new(secret)
    if not ctx.deps:
        ctx.deps.append("snoozed")
        raise Snooze(0)

    def flaky():
        ctx.deps.append("tried")
        if ctx.deps.count("tried") == 1:
            raise ConnectionError("once")

    await ctx.run("flaky", flaky, max_attempts=2, retry_delay=0)
    await ctx.compensate(refund, False, step="first")
    await ctx.compensate(refund, True, step="second")
    async for message in ctx.messages("inbox", type=dict[str, int]):
        for _ in range(3):
            await ctx.emit("out", message)
        raise NonRetryableError


@activity
async def once(ctx) -> None:
    await ctx.receive("inbox")


async def converse(client, worker, seen):
    """The worker serves all three, has a list as its `deps`, and has not started."""
    keyed = {"idempotency_key": SECRET, "on_duplicate": "return_unfinished"}
    for value in ("misfit", 1):
        handle = await client.submit(talk, SECRET, **keyed, send=("inbox", {SECRET: value}))
    for number in range(3):
        await client.submit(once, **keyed, send=("inbox", SECRET, f"{SECRET}-{number}"))
    async with worker:
        await seen.wait(events.ActivityCompleted, activity_type="refund")
        await seen.wait(events.ActivityCompleted, 3, activity_type="once")
    return handle
