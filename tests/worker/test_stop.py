"""A worker's life: starting once, draining, and being closed."""

import asyncio
import signal
import threading

import pytest

from runnerq import ConfigurationError, StopSummary, activity, events
from tests.support.watching import Recording, eventually, names

CLAIM_IS_HELD_UP = """
    SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
    WHERE d.datname = current_database() AND NOT l.granted
"""


@activity(max_attempts=1)
async def gated(ctx) -> int:
    await ctx.deps.wait()
    return ctx.attempt


@pytest.fixture
def gate():
    return asyncio.Event()


@pytest.fixture
def busy_worker(client, start_worker, gate):
    """Starts a worker, and returns it with its events and the handle of its one run."""

    async def start(kind=gated, **settings):
        worker = await start_worker(kind, **{"deps": gate} | settings)
        heard = Recording(worker)
        handle = await client.submit(kind)
        await heard.wait(events.ActivityStarted)
        return worker, heard, handle

    return start


async def test_a_drain_ends_intake_and_commits_what_finishes(client, storage, busy_worker, gate):
    worker, heard, handle = await busy_worker()
    stopping = asyncio.create_task(worker.stop())
    await heard.wait(events.WorkerDraining)
    assert worker.snapshot().state.draining
    late = await client.submit(gated)
    assert not stopping.done()

    gate.set()
    assert await stopping == StopSummary(drained=True, remaining=0)
    assert await handle.result(timeout=0) == 1
    assert (await storage.get_activity(late.id)).status == "pending"
    assert heard[-1].name == "worker_stopped"


async def test_work_past_the_grace_is_released_with_no_attempt_spent(
    storage, busy_worker, start_worker, gate
):
    worker, heard, handle = await busy_worker(shutdown_grace=0.02)
    assert await worker.stop() == StopSummary(drained=False, remaining=1)
    assert [event.reason for event in heard.of(events.RunAborted)] == ["shutdown"]
    assert heard.of(events.WorkerStopped, drained=False, remaining=1)
    assert (await storage.get_activity(handle.id)).status == "pending"
    assert (await names(storage, handle.id))[-1] == "activity_released"

    gate.set()
    await start_worker(gated, deps=gate)
    assert await handle.result(30) == 1


async def test_a_shorter_grace_shortens_the_drain_and_all_get_one_summary(busy_worker):
    worker, heard, _ = await busy_worker()
    before = asyncio.gather(worker.stop(3600), worker.closed, worker.closed)
    impatient = asyncio.ensure_future(worker.closed)
    await heard.wait(events.WorkerDraining)
    impatient.cancel()
    summaries = [await worker.stop(0), *await before, await worker.stop(), await worker.closed]
    assert set(summaries) == {StopSummary(drained=False, remaining=1)}
    assert len(heard.of(events.WorkerDraining)) == len(heard.of(events.WorkerStopped)) == 1


async def test_stop_outwaits_no_handler_observer_or_listener(client, storage, make_worker):
    @activity
    def deaf(ctx):
        ctx.deps.wait(60)

    class Stuck:
        async def executor_stopped(self, id):
            await asyncio.sleep(3600)

    worker = make_worker(deaf, deps=(gate := threading.Event()))
    worker.observe(Stuck())
    worker.on(events.Event, lambda _: asyncio.sleep(3600))
    heard = Recording(worker)
    await worker.start()
    handle = await client.submit(deaf)
    await heard.wait(events.ActivityStarted)

    assert await worker.stop(0) == await worker.closed == StopSummary(drained=False, remaining=1)
    assert [run.id for run in worker.snapshot().state.running] == [handle.id]
    assert {event.during for event in heard.of(events.ListenerError)} == {
        "executor_stopped",
        "overflow",
    }
    gate.set()
    await heard.wait(events.RunEnded)
    assert worker.snapshot().state.running == ()
    assert (await storage.get_activity(handle.id)).status == "running"


async def test_a_claim_that_arrives_during_the_stop_is_released_unrun(
    client, db, storage, make_worker
):
    @activity
    async def never(ctx):
        ran.append(ctx)

    ran = []
    handle = await client.submit(never)
    worker = make_worker(never, concurrency=1)  # so that only one claim is on its way
    heard = Recording(worker)
    async with db.transaction():
        await db.execute("LOCK runnerq.limits")  # which holds up a claim, and nothing else
        await worker.start()
        await eventually(lambda: db.fetchval(CLAIM_IS_HELD_UP))
        stopping = asyncio.create_task(worker.stop())
        await heard.wait(events.WorkerDraining)
    assert (await stopping).drained
    assert (await names(storage, handle.id))[1:] == ["activity_started", "activity_released"]
    assert not ran


async def test_a_listener_may_stop_its_own_worker(client, start_worker, gate):
    gate.set()
    worker = await start_worker(gated, deps=gate, shutdown_grace=3600)
    summaries = asyncio.Queue()

    @worker.on(events.ActivityCompleted)
    async def stop_after_one(event):
        summaries.put_nowait(await worker.stop())

    await client.submit(gated)
    assert (await asyncio.wait_for(summaries.get(), 30)).drained


async def test_a_start_that_is_cancelled_leaves_nothing_running(make_worker):
    class Slow:
        async def executor_started(self, worker):
            starting.cancel()
            await asyncio.sleep(0.01)

    worker = make_worker(gated)
    worker.observe(Slow())
    starting = asyncio.create_task(worker.start())
    assert (await asyncio.wait_for(worker.closed, 30)).drained
    assert starting.cancelled()


async def test_a_worker_is_used_once_and_owns_neither_storage_nor_signals(storage, make_worker):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    async with make_worker(gated) as worker:
        assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
        with pytest.raises(ConfigurationError, match="before the worker has started"):
            worker.register(gated)
        with pytest.raises(ConfigurationError, match="before the worker has started"):
            worker.observe(object())
    assert (await worker.closed).drained
    assert await storage.list() == []

    unstarted = make_worker(gated)
    assert await unstarted.stop() == await unstarted.closed == StopSummary(True, 0)
    for used in (worker, unstarted):
        with pytest.raises(ConfigurationError, match="used once"):
            await used.start()


async def test_a_claim_in_flight_does_not_take_back_what_the_stop_releases(
    client, storage, busy_worker
):
    worker, heard, _ = await busy_worker()
    exchange, claiming, released = storage.exchange, asyncio.Event(), asyncio.Event()

    async def slow_to_claim(write, outcomes, types, wanted, *rest, **options):
        if wanted:
            claiming.set()
            await asyncio.wait([overtaken], timeout=0.1)
        reply = await exchange(write, outcomes, types, wanted, *rest, **options)
        if outcomes:
            released.set()
        return reply

    overtaken = asyncio.create_task(released.wait())
    storage.exchange = slow_to_claim
    await claiming.wait()
    await worker.stop(grace=0)
    assert len(heard.of(events.ActivityReleased)) == 1
