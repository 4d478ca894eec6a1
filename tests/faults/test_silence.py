"""A network that drops everything and tells neither end."""

import asyncio
import time

import pytest

from runnerq import StopSummary, StorageError, StorageUnavailableError, activity, events
from runnerq.postgres import PostgresStorage
from runnerq.storage.delivery import deliver
from tests.support.watching import Recording, eventually

NEVER = 3600
# What a loaded machine may add to a bound.
SLACK = 2
CLAIMING_BACKEND = """
SELECT pid FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND query LIKE '%runnerq.exchange%'
"""
HAS_ENDED = "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1)"


@activity
async def quick(ctx) -> str:
    return "done"


@pytest.fixture
async def impatient(proxy):
    async with await PostgresStorage.connect(proxy.dsn, command_timeout=1) as storage:
        yield storage


def listens(proxy):
    return sum(statement.startswith("LISTEN") for statement in proxy.statements)


async def test_a_silent_listen_connection_is_replaced_and_missed_work_is_found(
    proxy, impatient, client, start_worker
):
    await start_worker(quick, storage=impatient, poll_interval=NEVER, reaper_interval=NEVER)
    assert await (await client.submit(quick)).result(30) == "done"
    await eventually(lambda: listens(proxy))

    proxy.freeze(new_links=False)
    assert await (await client.submit(quick)).result(30) == "done"
    await eventually(lambda: listens(proxy) > 1)


async def test_a_cut_listen_connection_is_replaced_at_once(proxy, proxied, client, start_worker):
    await start_worker(quick, storage=proxied, poll_interval=NEVER, reaper_interval=NEVER)
    await eventually(lambda: listens(proxy))
    proxy.refuse()
    proxy.cut()
    handle = await client.submit(quick)
    proxy.accept()
    assert await handle.result(30) == "done"


async def test_one_silent_statement_condemns_the_idle_connections_too(proxy, impatient):
    await asyncio.gather(*(impatient.list() for _ in range(3)))
    proxy.freeze(new_links=False)
    with pytest.raises(StorageUnavailableError, match="no answer in time"):
        await impatient.list()
    assert await asyncio.gather(*(impatient.list() for _ in range(3))) == [[], [], []]


async def test_a_cancelled_statement_returns_at_once_and_frees_its_place(proxy):
    async with await PostgresStorage.connect(
        proxy.dsn, pool_size=1, command_timeout=NEVER
    ) as storage:
        proxy.freeze(new_links=False)
        calls = [asyncio.create_task(storage.list()) for _ in range(4)]
        await asyncio.sleep(0)
        calls[0].cancel()
        await asyncio.sleep(0)
        calls[1].cancel()  # just as its turn comes
        calls[2].cancel()
        assert await asyncio.wait_for(calls[3], 30) == []
        assert all(call.cancelled() for call in calls[:3])


async def test_stop_and_close_return_in_their_bounds_and_leave_no_task(proxy, client, make_worker):
    silent = asyncio.Event()

    @activity
    async def caught_out(ctx, in_step: bool) -> None:
        await silent.wait()
        if in_step:
            await ctx.run("step", asyncio.sleep, 0)

    await client.submit_many(caught_out, [False, True])
    storage = await PostgresStorage.connect(proxy.dsn, command_timeout=NEVER)
    worker = make_worker(caught_out, storage=storage, heartbeat=0.05)
    seen = Recording(worker)
    await worker.start()
    await seen.wait(events.ActivityStarted, 2)
    proxy.freeze()
    silent.set()
    reading = asyncio.create_task(storage.list())

    began = time.monotonic()
    assert await worker.stop(grace=0.1) == StopSummary(drained=False, remaining=2)
    stopped = time.monotonic()
    await storage.close()
    assert stopped - began < 0.1 + 3 + SLACK
    assert time.monotonic() - stopped < 2 + SLACK

    with pytest.raises(StorageError):
        await reading

    def ours():
        places = [task.get_coro().cr_code.co_filename for task in asyncio.all_tasks()]
        return [place for place in places if "/runnerq/" in place and "/tests/" not in place]

    await eventually(lambda: not ours(), 2 + SLACK)


async def test_a_cancel_that_overtakes_its_claims_reply_aborts_the_run(
    storage, client, make_worker, monkeypatch
):
    @activity
    async def patient(ctx) -> None:
        await ctx.signal.wait()

    exchange = storage.exchange

    async def overtaken(*arguments):
        reply = await exchange(*arguments)
        for claim in reply.claims:
            await client.cancel(claim.started.activity_id)
        return reply

    worker = make_worker(patient, lease=2 * NEVER, heartbeat=NEVER)
    seen = Recording(worker)
    monkeypatch.setattr(storage, "exchange", overtaken)
    await worker.start()
    await asyncio.sleep(1)  # LISTEN begins by hinting at everything, which would hide the fault
    await client.submit(patient)
    await seen.wait(events.RunAborted, reason="cancelled")


async def test_a_claim_that_arrives_after_its_repeat_takes_nothing(
    proxy, impatient, client, storage, db
):
    def claim(write):
        return impatient.exchange(write, [], [quick.name], 1, 60)

    await deliver(claim)  # prepares the statement, so that the next is sent whole
    backend = await db.fetchval(CLAIMING_BACKEND)
    await client.submit_many(quick, [None, None])
    proxy.freeze(new_links=False)
    assert len((await deliver(claim)).claims) == 1

    proxy.statements.clear()
    proxy.thaw()
    await eventually(lambda: db.fetchval(HAS_ENDED, backend))
    assert any("runnerq.exchange" in statement for statement in proxy.statements)
    assert len(await storage.list(status="running")) == 1
