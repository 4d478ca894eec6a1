"""Random trees of branches give the same result whenever they park or crash."""

import asyncio
import contextlib
import random
from collections import Counter

import pytest

from runnerq import InvalidStatusError, NonRetryableError, StepFailedError, Worker, activity
from runnerq.postgres import PostgresStorage
from runnerq.storage.messages import Write
from tests.support.processes import QUICK
from tests.worker.workflow.conftest import NEVER, assert_histories_fold

TREES = 25
LEAVES = ["step", "thread", "sleep", "signal", "child", "plain"]
GROUPS = ["sequence", "gather", "race", "caught", "asyncio.gather", "TaskGroup"]


def grow(rng, name, depth):
    if depth == 0 or rng.random() < 0.15:
        return {"kind": rng.choice(LEAVES), "name": name}
    parts = [grow(rng, f"{name}.{n}", depth - 1) for n in range(rng.randint(1, 3))]
    kind = rng.choice(GROUPS)
    return {"kind": kind, "name": name, "parts": parts, "chosen": rng.randrange(len(parts))}


def expected(node):
    """In a race only the chosen branch can finish, and in `caught` the chosen one fails."""
    if "parts" not in node or node["kind"] == "caught":
        return node["name"]
    values = [expected(part) for part in node["parts"]]
    return [node["chosen"], values[node["chosen"]]] if node["kind"] == "race" else values


def signals(node):
    own = [node["name"]] if node["kind"] == "signal" else []
    return own + [name for part in node.get("parts", ()) for name in signals(part)]


async def refuse():
    raise NonRetryableError


async def then(first, last):
    await first()
    await last()


async def leaf(ctx, kind, name):
    def effect():
        ctx.deps.append((ctx.activity_id, name))
        return name

    async def step():
        await asyncio.sleep(0.002)
        return effect()

    if kind in ("step", "thread"):
        return await ctx.run(name, step if kind == "step" else effect)
    if kind == "signal":
        return await ctx.wait_for_signal(name)
    if kind == "child":
        return await (await ctx.spawn(echo, name, step=name)).result()
    await (ctx.sleep(name, 0.03) if kind == "sleep" else asyncio.sleep(0.02))
    return name


def rivals(ctx, node, ending_of_chosen):
    def branch(n, part):
        if n != node["chosen"]:
            return then(lambda: follow(ctx, part), lambda: ctx.sleep(f"{part['name']}!", NEVER))
        if ending_of_chosen:
            return then(lambda: follow(ctx, part), ending_of_chosen)
        return follow(ctx, part)

    return [branch(n, part) for n, part in enumerate(node["parts"])]


async def follow(ctx, node):
    name, parts = node["name"], node.get("parts")
    match node["kind"]:
        case "sequence":
            return [await follow(ctx, part) for part in parts]
        case "gather":
            return await ctx.gather(*(follow(ctx, part) for part in parts))
        case "race":
            return list(await ctx.race(name, *rivals(ctx, node, None)))
        case "caught":
            try:
                await ctx.gather(*rivals(ctx, node, lambda: ctx.run(name, refuse)))
            except StepFailedError as error:
                return error.step
        case "asyncio.gather":
            return await asyncio.gather(*(follow(ctx, part) for part in parts))
        case "TaskGroup":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(follow(ctx, part)) for part in parts]
            return [task.result() for task in tasks]
    return await leaf(ctx, node["kind"], name)


@activity(max_attempts=None)
async def echo(ctx, name: str) -> str:
    return name


@activity(max_attempts=None)
async def tree(ctx, node: dict):
    return await follow(ctx, node)


class Crashing(PostgresStorage):
    """After so many writes it does nothing more, as if its process had died before or after one."""

    def crash_after(self, writes, rng):
        self.crashed = asyncio.Event()

        def mortal(method):
            async def write(*arguments):
                nonlocal writes
                writes -= 1
                if writes > 0 or (writes == 0 and rng.random() < 0.5):
                    reply = await method(*arguments)
                if writes <= 0:
                    self.crashed.set()
                    await asyncio.Event().wait()
                return reply

            return write

        for name in ("exchange", "checkpoint", "spawn", "try_waits"):
            setattr(self, name, mortal(getattr(self, name)))


async def crash_once(dsn, rng, effects):
    async with Crashing.connect(dsn) as storage:
        storage.crash_after(rng.randint(3, 25), rng)
        grace = rng.choice([0, 0, 0.02])
        worker = Worker(storage, [tree, echo], wait_grace=grace, deps=effects, **QUICK)
        await worker.start()
        await storage.crashed.wait()
        worker._service._dispatcher.abandon()
        worker._service._recorder.abandon()
        await worker.stop(grace=0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("crashes", [0, 4])
async def test_random_trees(client, db, dsn, storage, serve, caplog, seed, crashes):
    rng, effects = random.Random(seed), []
    trees = [grow(rng, "root", 3) for _ in range(TREES)]
    handles = await client.submit_many(tree, trees)
    unsent = [
        (handle.id, name)
        for handle, node in zip(handles, trees, strict=True)
        for name in signals(node)
    ]
    rng.shuffle(unsent)

    async def send(count):
        for id, name in [unsent.pop() for _ in range(min(count, len(unsent)))]:
            with contextlib.suppress(InvalidStatusError):  # it was for a branch that lost
                await client.signal(id, name, name)

    for _ in range(crashes):
        await asyncio.gather(crash_once(dsn, rng, effects), send(5))
        await db.execute("UPDATE runnerq.activities SET lease_expires_at = now() WHERE token <> 0")
        await storage.reap(Write("reaper"), 1000, [])
    await serve(tree, echo, deps=effects)
    await send(len(unsent))

    assert [await handle.result(60) for handle in handles] == list(map(expected, trees))
    assert "ctx.gather" not in caplog.text
    assert not await db.fetch("SELECT FROM runnerq.waits")
    if not crashes:
        assert max(Counter(effects).values()) == 1
    await assert_histories_fold(storage)
