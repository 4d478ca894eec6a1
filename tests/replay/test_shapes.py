"""Unchanged code has no findings, wherever it was stopped. Changed code has, in any shape."""

import asyncio
import contextlib
import random

import pytest

from runnerq import InvalidStatusError, NonRetryableError, StepFailedError, activity
from runnerq.storage.messages import Write
from runnerq.testing import replay_check
from tests.replay.conftest import do, flow
from tests.worker.workflow import test_random_trees as trees


@activity
async def child(ctx) -> int:
    return 1


@activity
async def listener(ctx) -> None:
    await ctx.wait_for_signal("never")


async def refuse():
    raise NonRetryableError


async def fail():
    raise ConnectionError


async def saga(ctx):
    await ctx.compensate(child, step="refund")
    await do(ctx, "charge")
    await ctx.undo("undone")
    await ctx.keep("kept")


async def branches(ctx):
    await ctx.gather(do(ctx, "left"), do(ctx, "right"))
    await ctx.race("first", ctx.sleep("slow", 5000), do(ctx, "quick"))
    with contextlib.suppress(StepFailedError):
        await ctx.gather(ctx.sleep("dropped", 5000), ctx.run("refused", refuse))


async def conversation(ctx):
    await ctx.send(ctx.activity_id, "inbox", "not a number", step="bad")
    await ctx.send(ctx.activity_id, "inbox", 1, step="good")
    async for number in ctx.messages("inbox", int, idle=0):
        await ctx.emit("echo", number)


async def children(ctx):
    handles = await ctx.spawn_many(child, [None] * 3, step="many")
    await handles[0].result()
    await ctx.wait_any(handles)
    await ctx.wait_all(handles)


async def commands(ctx):
    handle = await ctx.spawn(listener, step="listener")
    await handle.send("inbox", 1)
    await handle.signal("other")
    await handle.status()
    await handle.cancel()


async def inner_steps(ctx):
    await ctx.run("outer", do, ctx, "inner")


async def patches(ctx):
    for turn in range(2):
        if await ctx.patched(f"turn-{turn}"):
            await do(ctx, f"step-{turn}")


async def park(ctx):
    await ctx.wait_for_signal("end")


async def park_in_a_race(ctx):
    await ctx.race("end", ctx.receive("end"), ctx.sleep("patience", 5000))


async def back_off(ctx):
    await ctx.run("flaky", fail, max_attempts=5)


async def fail_in_a_step(ctx):
    await ctx.run("flaky", fail)


async def fail_in_an_outer_step(ctx):
    async def outer():
        await do(ctx, "begun")
        await fail()

    await ctx.run("flaky", outer)


async def fail_in_plain_work(ctx):
    ctx.deps.append("an effect after the last record")
    await fail()


SHAPES = [saga, branches, conversation, children, commands, inner_steps, patches]
ENDS = [park, park_in_a_race, back_off, fail_in_a_step, fail_in_an_outer_step, fail_in_plain_work]


@pytest.mark.parametrize("end", ENDS)
async def test_unchanged_code_passes(runnerq_env, deploy, check, storage, end):
    async def handler(ctx, shape: int):
        await SHAPES[shape](ctx)
        await end(ctx)

    async def with_a_step_first(ctx, shape: int):
        await do(ctx, "added")
        await handler(ctx, shape)

    await runnerq_env.client.submit_many(flow(handler), range(len(SHAPES)))
    await deploy(handler, child, listener)
    assert len(await storage.list(type="flow", status=["waiting", "scheduled"])) == len(SHAPES)
    assert await check(handler) == []
    # A worker refuses new work before a patch that was taken, and before an undo.
    added = [("would_run", "added")] * (len(SHAPES) - 2) + [("raised", "added")]
    assert await check(with_a_step_first) == [("patch_missing", "turn-0"), *added]


@pytest.mark.parametrize("end", [park, fail_in_a_step])
async def test_a_step_that_is_renamed_in_a_branch(runnerq_env, deploy, check, end):
    def version(name):
        async def other(ctx):
            await asyncio.sleep(0.05)
            await ctx.run("later", asyncio.sleep, 0)
            await end(ctx)

        async def handler(ctx):
            await ctx.gather(do(ctx, name), other(ctx))

        return handler

    await runnerq_env.client.submit(flow(version("mail")))
    await deploy(version("mail"))
    assert await check(version("mail")) == []
    assert await check(version("mail-v2")) == [("would_run", "mail-v2")]


async def test_a_failure_that_a_retry_forgot_is_no_finding(runnerq_env, deploy, check):
    async def handler(ctx):
        with contextlib.suppress(StepFailedError):
            await ctx.run("optional", refuse)
        await do(ctx, "next")
        await park(ctx)

    handle = await runnerq_env.client.submit(flow(handler))
    await deploy(handler)
    await handle.cancel()
    await runnerq_env.client.retry(handle.id)
    assert await check(handler) == []


async def test_a_message_that_has_ceased_to_fit(runnerq_env, deploy, check):
    def version(kind):
        async def handler(ctx):
            async for _ in ctx.messages("inbox", kind):
                pass

        return handler

    handle = await runnerq_env.client.submit(flow(version(str)))
    await handle.send("inbox", "text")
    await deploy(version(str))
    assert await check(version(int)) == [("does_not_fit", "$receive:inbox:1")]


@pytest.mark.parametrize("seed", range(2))
async def test_random_trees_that_crashed_at_random_points(client, db, dsn, storage, seed):
    rng, effects = random.Random(seed), []
    nodes = [trees.grow(rng, "root", 3) for _ in range(6)]
    handles = await client.submit_many(trees.tree, nodes)
    unsent = [
        (h, name) for h, node in zip(handles, nodes, strict=True) for name in trees.signals(node)
    ]
    rng.shuffle(unsent)
    for _ in range(5):
        await client.submit(trees.tree, trees.grow(rng, "root", 3))
        await trees.crash_once(dsn, rng, [])
        assert await replay_check(storage, [trees.tree, trees.echo], deps=effects) == []
        await db.execute("UPDATE runnerq.activities SET lease_expires_at = now() WHERE token <> 0")
        await storage.reap(Write("reaper"), 1000, [])
        for handle, name in [unsent.pop() for _ in range(min(3, len(unsent)))]:
            with contextlib.suppress(InvalidStatusError):
                await handle.signal(name, name)
    assert not effects
    assert await db.fetchval("SELECT count(*) FROM runnerq.steps")


@pytest.mark.parametrize("parks", [True, False])
async def test_a_plain_def_workflow(runnerq_env, deploy, check, parks):
    def version(mail="mail", kind=int, waits=parks):
        def handler(ctx):
            ctx.sync.run("price", lambda: 5, returns=kind)
            ctx.sync.run(mail, ctx.deps.append, mail)
            if waits:
                ctx.sync.wait_for_signal("approval")
            elif not parks:
                ctx.deps.append("an effect after the last record")
                raise ConnectionError
            ctx.sync.run("ship", ctx.deps.append, "ship")

        return handler

    await runnerq_env.client.submit(flow(version()))
    await deploy(version())
    assert await check(version()) == []
    assert await check(version("mail-v2")) == [("would_run", "mail-v2")]
    assert await check(version(kind=list[str])) == [("does_not_fit", "price")]
    assert await check(version(waits=False)) == ([("wait_abandoned", "approval")] if parks else [])
