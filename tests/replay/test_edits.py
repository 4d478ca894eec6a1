"""The table of edits: the check reports those that misbehave on a real worker, and no others."""

import contextlib
import itertools

import pytest

from runnerq import Status, activity
from tests.replay.conftest import do, flow


@activity
async def pack(ctx) -> str:
    await ctx.run("pack", ctx.deps.append, "pack")
    return "box"


@activity
async def wrap(ctx) -> str:
    await ctx.run("wrap", ctx.deps.append, "wrap")
    return "paper"


def order(edit=None, patched=False):
    """The workflow with one edit, which may be under a patch."""

    async def handler(ctx):
        async def edited(name):
            return edit == name and (not patched or await ctx.patched(name))

        if await edited("reorder"):
            await do(ctx, "mail")
            await do(ctx, "reserve")
        else:
            if not await edited("remove"):
                await do(ctx, "reserve")
            await do(ctx, "mail-v2" if await edited("rename") else "mail")
        if await edited("add"):
            await do(ctx, "audit")
        if await edited("result type"):
            await ctx.run("price", lambda: [5], returns=list[int])
        else:
            await ctx.run("price", lambda: 5, returns=int)
        child, expected = (wrap, "paper") if await edited("child type") else (pack, "box")
        assert await (await ctx.spawn(child, step="parcel")).result() == expected
        if await edited("move before the wait"):
            await do(ctx, "ship")
            await ctx.wait_for_signal("approval")
            return
        if not await edited("remove wait"):
            await ctx.wait_for_signal("approval")
        await ctx.run("ship", lambda: ctx.deps.append("ship") or "sent", returns=str)

    return handler


async def replay_early(db, handle):
    """Before its signal, as a crash or another branch could cause."""
    await db.execute("UPDATE runnerq.activities SET due_at = now() WHERE id = $1", handle.id)


EDITS = {
    None: [],
    "rename": [("would_run", "mail-v2")],
    "add": [("would_run", "audit")],
    "remove": [],
    "reorder": [],
    "move before the wait": [("would_run", "ship")],
    "result type": [("does_not_fit", "price")],
    "remove wait": [("wait_abandoned", "approval")],
    "child type": [("does_not_fit", "parcel")],
}


@pytest.mark.parametrize("patched", [False, True], ids=["plain", "patched"])
@pytest.mark.parametrize("edit", EDITS)
async def test_an_edit_is_reported_if_it_misbehaves(runnerq_env, deploy, check, db, edit, patched):
    handle = await runnerq_env.client.submit(flow(order()))
    await deploy(order(), pack)
    new = order(edit, patched)
    found = await check(new, pack, wrap)
    assert found == ([] if patched else EDITS[edit])

    deploy.effects.clear()
    await replay_early(db, handle)
    await deploy(new, pack, wrap)
    too_early = list(deploy.effects)
    if await handle.status() is Status.WAITING:
        await handle.signal("approval")
        await deploy(new, pack, wrap)
    finished = await handle.status() is Status.COMPLETED
    assert (finished and not too_early and deploy.effects == ["ship"]) == (not found)


@pytest.mark.parametrize("edit", [each for each in EDITS if each])
async def test_a_patch_cannot_go_while_a_run_is_on_its_old_path(
    runnerq_env, deploy, check, db, edit
):
    handle = await runnerq_env.client.submit(flow(order()))
    await deploy(order(), pack)
    await replay_early(db, handle)
    await deploy(order(edit, patched=True), pack, wrap)
    assert await check(order(edit, patched=True)) == []
    misfit = [each for each in EDITS[edit] if each[0] == "does_not_fit"]
    assert await check(order(edit)) == (misfit or [("patch_missing", edit)])


async def test_a_run_that_took_a_patch_needs_its_path_but_not_the_call(runnerq_env, deploy, check):
    await runnerq_env.client.submit(flow(order()))
    await deploy(order("rename", patched=True), pack)
    assert await check(order("rename")) == []
    assert await check(order()) == [("patch_missing", "rename")]


async def test_an_emit_that_differs_before_a_patch_is_not_old_code(runnerq_env, deploy, check):
    runs = itertools.count()

    async def handler(ctx):
        await ctx.emit("status", next(runs))
        if await ctx.patched("v2"):
            await do(ctx, "mail")
        await ctx.wait_for_signal("approval")

    handle = await runnerq_env.client.submit(flow(handler))
    await deploy(handler)
    assert await check(handler) == []
    await handle.signal("approval")
    await deploy(handler)
    assert await handle.status() is Status.COMPLETED


@pytest.mark.parametrize("failure", ["step", "wait"])
async def test_a_failed_call_made_again_before_a_patch_is_not_old_code(
    runnerq_env, deploy, failure
):
    async def handler(ctx):
        with contextlib.suppress(ZeroDivisionError, TimeoutError):
            if failure == "step":
                await ctx.run("optional", lambda: 1 / 0)
            else:
                await ctx.wait_for_signal("optional", timeout=0)
        if await ctx.patched("v2"):
            await do(ctx, "mail")
        await ctx.wait_for_signal("approval")

    handle = await runnerq_env.client.submit(flow(handler))
    await deploy(handler)
    await handle.cancel()
    await runnerq_env.client.retry(handle.id)  # which forgets the wait's failure
    await handle.signal("approval")
    await deploy(handler)
    assert await handle.status() is Status.COMPLETED
    assert deploy.effects == ["mail"]
