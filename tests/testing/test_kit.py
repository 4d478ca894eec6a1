"""The test kit, as an application's tests meet it."""

import asyncio
import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from runnerq import ConfigurationError, SignalTimeoutError, Worker, activity, events
from tests.support.processes import ROOT
from tests.support.watching import eventually

DAY = timedelta(days=1)


@activity
async def trial(ctx) -> str:
    await ctx.sleep("trial", 30 * DAY)
    return "over"


@activity(retry_delay=600)
async def flaky(ctx) -> int:
    if ctx.attempt < 3:
        raise ConnectionError
    return ctx.attempt


@activity
async def impatient(ctx) -> str:
    try:
        return await ctx.wait_for_signal("answer", timeout=DAY)
    except SignalTimeoutError:
        return "too late"


@activity
async def held(ctx):
    await ctx.deps.wait()


@activity
async def family(ctx, depth: int) -> int:
    children = await ctx.spawn_many(family, [depth - 1] * 2 if depth else [], step="children")
    return 1 + sum(await ctx.wait_all(children))


async def test_a_thirty_day_sleep(runnerq_env):
    runnerq_env.worker(trial, poll_interval=3600)
    handle = await runnerq_env.client.submit(trial)
    await runnerq_env.run_until_idle()
    await runnerq_env.skip_time(29 * DAY)
    await runnerq_env.run_until_idle()
    assert (await runnerq_env.storage.get_activity(handle.id)).status == "waiting"
    await runnerq_env.skip_time(DAY)
    await runnerq_env.run_until_idle()
    assert await handle.result(timeout=0) == "over"


async def test_a_backoff(runnerq_env):
    runnerq_env.worker(flaky, poll_interval=3600)
    handle = await runnerq_env.client.submit(flaky)
    for attempt in (1, 2):
        retrying = await runnerq_env.wait_for(events.ActivityRetrying, attempt=attempt)
        await runnerq_env.skip_time(retrying.due_at)
    assert await handle.result(timeout=30) == 3


async def test_skipping_ends_waits_in_the_process_and_keeps_leases(runnerq_env):
    env, release = runnerq_env, asyncio.Event()
    settings = {"wait_grace": 100 * DAY, "poll_interval": DAY, "deps": release}
    await env.worker(trial, impatient, held, **settings).start()
    sleeping, asking, holding = [await env.client.submit(each) for each in (trial, impatient, held)]
    await env.wait_for("activity_started", count=3)
    for handle in (sleeping, asking):
        await eventually(lambda handle=handle: env.storage.waits(handle.id))

    await env.skip_time(30 * DAY)
    assert [await each.result(timeout=30) for each in (sleeping, asking)] == ["over", "too late"]
    lease = (await env.storage.get_activity(holding.id)).lease_expires_at
    assert timedelta() < lease - await env.now() <= timedelta(seconds=60)


async def test_claims_in_flight_keep_their_leases(runnerq_env):
    env = runnerq_env
    workers = [env.worker(family, reaper_interval=0.01) for _ in range(2)]
    handle = await env.client.submit(family, 3)
    idle = asyncio.create_task(env.run_until_idle())
    while not idle.done():
        await env.skip_time(DAY)
        await asyncio.wait([idle], timeout=0.05)
    assert await handle.result(timeout=0) == 15
    assert sum(worker.snapshot().counters.succeeded for worker in workers) == 15
    assert {record.attempt for record in await env.storage.list()} == {1}


async def test_skips_add_up_and_every_connection_sees_them(runnerq_env, db):
    before = await db.fetchval("SELECT runnerq.now()")
    for _ in range(2):
        await runnerq_env.skip_time(200 * DAY)
    skipped = await db.fetchval("SELECT runnerq.now()") - before
    assert 400 * DAY <= skipped < 400 * DAY + timedelta(minutes=1)
    for backwards in (-1, datetime(2001, 1, 1, tzinfo=UTC)):
        with pytest.raises(ConfigurationError, match=r"only goes forward|0 or more"):
            await runnerq_env.skip_time(backwards)


async def test_a_worker_made_by_hand_belongs_to_it_too(runnerq_env):
    with pytest.raises(ConfigurationError, match="needs a worker"):
        await runnerq_env.run_until_idle()
    await Worker(runnerq_env.storage, [held], deps=asyncio.Event(), plugins=[]).start()
    await runnerq_env.client.submit(trial)  # which nobody serves
    await runnerq_env.run_until_idle()

    stuck = await runnerq_env.client.submit(held)
    await runnerq_env.wait_for(events.WorkerStarted)
    with pytest.raises(TimeoutError, match=f"held {stuck.id} is"):
        await runnerq_env.run_until_idle(timeout=0.05)


async def test_wait_for_sees_what_any_process_stored(runnerq_env, start_worker):
    await start_worker(flaky)  # on a storage of its own
    handle = await runnerq_env.client.submit(flaky)
    failed = await runnerq_env.wait_for(events.AttemptFailed, activity_id=handle.id)
    assert failed == (await runnerq_env.storage.events(handle.id))[2]

    with pytest.raises(TimeoutError, match="1 of 2 activity_submitted"):
        await runnerq_env.wait_for(events.ActivitySubmitted, count=2, timeout=0)
    with pytest.raises(ConfigurationError, match="no field 'id'"):
        await runnerq_env.wait_for(events.ActivityStarted, id=handle.id)


async def test_the_kit_takes_the_spellings_of_the_library(runnerq_env):
    runnerq_env.worker(activities=[trial])
    id = (await runnerq_env.client.submit(trial)).id
    parked = await runnerq_env.wait_for("activity_parked", activity_id=str(id), activity_type=trial)
    assert parked.activity_id == id


APPLICATION_TESTS = """
import sys

import pytest


def test_nothing_is_loaded_until_it_is_asked_for():
    assert "pytest_runnerq" in sys.modules
    assert not {"runnerq", "asyncpg", "pydantic"} & sys.modules.keys()


async def use(env):
    from runnerq import activity

    @activity
    async def greet(ctx):
        return "hello"

    assert await env.storage.list() == []
    env.worker(greet)
    handle = await env.client.submit(greet)
    await env.run_until_idle()
    assert await handle.result(timeout=0) == "hello"


@pytest.mark.asyncio
async def test_under_strict_pytest_asyncio(runnerq_env):
    await use(runnerq_env)


@pytest.mark.asyncio(loop_scope="session")
async def test_on_a_shared_loop(runnerq_env):
    await use(runnerq_env)


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_under_anyio(runnerq_env, anyio_backend):
    await use(runnerq_env)
"""


def test_the_plugin_and_its_manual_in_a_project_with_no_configuration(tmp_path, server_dsn):
    manual = (ROOT / "docs/testing.md").read_text("utf-8")
    (tmp_path / "test_application.py").write_text(APPLICATION_TESTS)
    (tmp_path / "test_manual.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    )
    # Two runs, because collecting the manual's tests imports runnerq.
    assert "4 passed in" in run_pytest(tmp_path, server_dsn, "test_application.py")
    one_of_the_suite = "not TestMyBackend or queues_are_apart"
    assert "6 passed, " in run_pytest(
        tmp_path, server_dsn, "test_manual.py", "-k", one_of_the_suite
    )


def run_pytest(folder, server_dsn, *arguments):
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *arguments],
        cwd=folder,
        env=os.environ | {"RUNNERQ_TEST_DSN": server_dsn},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
