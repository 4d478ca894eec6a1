"""What is checked, and what no handler can do to the check."""

import asyncio
import sys
import time

import pytest

from runnerq import ConfigurationError, activity
from runnerq.postgres import PostgresStorage
from runnerq.replay import check as checking
from runnerq.testing import replay_check
from tests.replay.conftest import do, flow


async def old(ctx, number: int):
    await do(ctx, "first")
    await ctx.wait_for_signal("go")


async def leave():
    sys.exit(3)


async def spin():
    while True:
        pass


async def block():
    time.sleep(3)


async def ignore_cancels():
    for _ in range(2):
        with pytest.raises(asyncio.CancelledError):
            await asyncio.Event().wait()


@pytest.mark.parametrize(
    "trouble",
    [leave, spin, block, ignore_cancels, lambda: asyncio.create_task(leave()), lambda: 1 / 0],
)
async def test_a_handler_in_trouble_is_one_finding(runnerq_env, deploy, storage, trouble):
    async def new(ctx, number: int):
        if number == 1:
            await trouble()
        await do(ctx, "renamed" if number == 0 else "first")
        await ctx.wait_for_signal("go")

    handles = await runnerq_env.client.submit_many(flow(old), range(3))
    await deploy(old)
    found = await replay_check(storage, [flow(new)], deps=[], timeout=0.5)
    assert {(each.id, each.problem) for each in found} == {
        (handles[0].id, "would_run"),
        (handles[1].id, "raised"),
    }


async def test_a_plain_function_that_hangs(runnerq_env, deploy, check):
    def new(ctx, number: int):
        ctx.signal.wait_blocking()

    await runnerq_env.client.submit(flow(old), 1)
    await deploy(old)
    assert await check(new, timeout=0.2) == [("raised", None)]


async def test_an_activity_with_no_records_has_only_its_input_checked(client, check):
    async def plain(ctx, number: int):
        ctx.deps.append("effect")

    async def other_input(ctx, names: list[str]): ...

    await client.submit(flow(plain), 1)
    assert await check(plain) == []
    assert await check(other_input) == [("does_not_fit", None)]


async def test_no_handle_acts(runnerq_env, deploy, check, client):
    target = await client.submit(activity(old, name="elsewhere"), 1)

    def version(act):
        async def new(ctx, number: int):
            try:
                await act()
            finally:
                await target.cancel()

        return new

    await runnerq_env.client.submit(flow(old), 1)
    await deploy(old)
    for act in (target.cancel, lambda: target.send("inbox"), lambda: target.signal("go")):
        assert [problem for problem, _ in await check(version(act))] == ["would_run"]


async def test_every_page_is_read_and_filters_apply(runnerq_env, deploy, check, monkeypatch):
    async def new(ctx, number: int):
        await do(ctx, "renamed")

    monkeypatch.setattr(checking, "PAGE", 3)
    await runnerq_env.client.submit_many(flow(old), range(7))
    await deploy(old)
    assert len(await check(new)) == 7
    assert await check(new, type="other") == await check(new, status="running") == []


async def test_pinned_work_is_left_out_unless_it_is_served(runnerq_env, check):
    async def new(ctx, number: int):
        await do(ctx, "renamed")

    runnerq_env.worker(activity(old, name="flow", pinned=True), version="blue", deps=[])
    await runnerq_env.client.submit(flow(old), 1)
    await runnerq_env.run_until_idle()
    assert await check(new) == await check(new, serves=["green"]) == []
    assert await check(new, serves=["blue"]) == [("would_run", "renamed")]


async def test_it_needs_no_right_to_write(runnerq_env, deploy, db, dsn):
    await runnerq_env.client.submit(flow(old), 1)
    await deploy(old)
    name = await db.fetchval("SELECT current_database()")
    await db.execute(f'ALTER DATABASE "{name}" SET default_transaction_read_only = on')
    async with PostgresStorage.connect(dsn) as storage:
        (found,) = await replay_check(storage, [flow(lambda ctx: 1 / 0)])
    assert found.detail == "ZeroDivisionError: division by zero"


async def test_mistaken_arguments(storage, tmp_path):
    for source, activities, message in [
        (storage, [], "at least one activity"),
        (storage, flow(old), "a list"),
        (None, [flow(old)], "not a NoneType"),
        ("postgresql://me:secret@127.0.0.1/db", [flow(old)], "^a DSN is no file"),
        (tmp_path, [flow(old)], "no export"),
    ]:
        with pytest.raises(ConfigurationError, match=message):
            await replay_check(source, activities)
