"""Workers in real processes, killed with SIGKILL from inside their own handlers."""

import asyncio
import os
import signal
from collections import Counter
from pathlib import Path

from runnerq import activity, events
from tests.support.processes import worker_process
from tests.worker.workflow.conftest import assert_histories_fold

BOUNDARIES = ["start", "charge", "label", "nap", "approval", "spawn", "wait_all", "gather"]
EXPIRE_LEASES = "UPDATE runnerq.activities SET lease_expires_at = now() WHERE token IS NOT NULL"


def effect(ctx, name):
    with Path(ctx.deps, "effects").open("a") as effects:
        print(name, file=effects)
    return name


async def async_effect(ctx, name):
    return effect(ctx, name)


def die_once(ctx, place):
    marker = Path(ctx.deps, f"died at {place}")
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


@activity
async def pack(ctx, item: str) -> str:
    return item.upper()


@activity
async def order(ctx):
    die_once(ctx, "start")
    values = [await ctx.run("charge", async_effect, ctx, "charge")]
    die_once(ctx, "charge")
    values.append(await ctx.run("label", effect, ctx, "label"))
    die_once(ctx, "label")
    await ctx.sleep("nap", 0.01)
    die_once(ctx, "nap")
    values.append(await ctx.wait_for_signal("approval"))
    die_once(ctx, "approval")
    kids = await ctx.spawn_many(pack, ["a", "b"], step="pack")
    die_once(ctx, "spawn")
    values += await ctx.wait_all(kids)
    die_once(ctx, "wait_all")

    # They finish out of order, and the slowest is killed between its effect and its checkpoint.
    quick = [asyncio.ensure_future(ctx.run(name, async_effect, ctx, name)) for name in "yz"]

    async def slowest():
        effect(ctx, "x")
        await asyncio.wait(quick)
        die_once(ctx, "gather")
        return "x"

    return values + await asyncio.gather(ctx.run("x", slowest), *quick)


async def test_a_kill_at_each_step_boundary(dsn, db, client, storage, serve, tmp_path):
    handle = await client.submit(order)
    await client.signal(handle.id, "approval", "approved")
    for boundary in BOUNDARIES:
        async with worker_process(dsn, __name__, deps=str(tmp_path), wait_grace=30) as worker:
            assert await worker.exited() == -signal.SIGKILL
        assert (tmp_path / f"died at {boundary}").exists()
        await db.execute(EXPIRE_LEASES)

    await serve(order, pack, deps=tmp_path)
    assert await handle.result() == ["charge", "label", "approved", "A", "B", "x", "y", "z"]
    effects = Counter((tmp_path / "effects").read_text().split())
    assert effects == {"charge": 1, "label": 1, "y": 1, "z": 1, "x": 2}
    assert len(await storage.list(parent_id=handle.id)) == 2
    history = await storage.events(handle.id)
    assert sum(isinstance(each, events.ActivityRequeued) for each in history) >= len(BOUNDARIES)
    await assert_histories_fold(storage)
