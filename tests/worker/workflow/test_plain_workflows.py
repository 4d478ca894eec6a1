"""`ctx.sync`: workflows that are plain functions."""

import asyncio
import contextlib
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runnerq import (
    ActivityContext,
    ActivityFailedError,
    ActivityHandle,
    NonRetryableError,
    RunAbortedError,
    StepFailedError,
    SyncChildHandle,
    activity,
    events,
)
from runnerq.worker.workflow.blocking import SyncContext
from tests.support.watching import PATIENCE, Recording
from tests.sync.stub import CONTEXT_STUB, context_stub
from tests.worker.workflow.conftest import NEVER, assert_histories_fold


@activity
async def double(ctx, number: int) -> int:
    await ctx.emit("doubled", number)
    return number * await ctx.wait_for_signal("factor", int)


def methods(kind):
    return {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}


def test_neither_form_lacks_a_call_of_the_other():
    not_durable = {"idempotency_key", "progress"}
    assert methods(SyncContext) == methods(ActivityContext) - {"gather", "race"} - not_durable
    assert methods(SyncChildHandle) == methods(ActivityHandle)
    assert CONTEXT_STUB.read_text() == context_stub(), "run `make format`"


async def test_each_wait_parks_and_unwinds_the_thread(client, storage, serve):
    calls, unwound = [], []

    def where() -> int:
        calls.append("step")
        return threading.get_ident()

    def numbers(thread):
        assert threading.get_ident() == thread  # as a lazy query must be
        yield from (2, 3)

    @activity(max_attempts=1)
    def plain(ctx) -> list[object]:
        try:
            first = not calls
            assert ctx.sync.run("where", where) == threading.get_ident() or not first
            assert ctx.sync.patched("new")
            ctx.sync.emit("out", "once")
            said = list(ctx.sync.messages("inbox", str, idle=0))
            child = ctx.sync.spawn(double, 1, step="one")
            assert next(child.stream("doubled")).value == 1
            go = ctx.sync.wait_for_signal("go")
            assert child.signal("factor", 2)
            many = ctx.sync.spawn_many(double, numbers(threading.get_ident()), step="many")
            one = child.result()
            for each in many:
                each.signal("factor", ctx.sync.receive("factor"))
            ctx.sync.sleep("nap", 0.05)
            return [said, go, one, ctx.sync.wait_all(many), ctx.sync.wait_any([child])[1]]
        except Exception:
            raise
        except BaseException as error:
            unwound.append(type(error).__name__)
            raise

    handle = await client.submit(plain, send=("inbox", "hello"))
    seen = await serve(plain, double)
    await seen.wait(events.ActivityParked, activity_id=handle.id, waits=("go",))
    await handle.signal("go", "now")
    for factor in (10, 100):
        await handle.send("factor", factor)
    assert await handle.result(PATIENCE) == [["hello"], "now", 2, [20, 300], 2]
    assert calls == ["step"]
    assert set(unwound) == {"Parked"}
    assert [item.value async for item in handle.stream("out")] == ["once"]
    await assert_histories_fold(storage)


async def test_a_childs_result_frees_the_only_slot_without_waiting_out_a_grace(client, serve):
    @activity
    def child(ctx) -> int:
        return 7

    @activity
    def parent(ctx) -> int:
        return ctx.sync.spawn(child, step="child").result()

    @activity
    def sleeper(ctx) -> None:
        ctx.sync.sleep("long", 10 * NEVER)

    await serve(parent, child, concurrency=1)
    assert await (await client.submit(parent)).result(PATIENCE) == 7
    seen = await serve(sleeper, wait_grace=NEVER)
    await client.submit(sleeper)
    await seen.wait(events.ActivityParked)


async def test_step_retries_compensations_and_generations(client, serve):
    threads, undone = [], []
    overran = threading.Event()

    def flaky() -> int:
        threads.append(threading.current_thread())
        if len(threads) == 1:
            raise ConnectionError
        if len(threads) == 2:
            overran.wait(PATIENCE)
        return len(threads)

    def refuse():
        raise NonRetryableError

    @activity
    def refund(ctx, generation: int) -> None:
        undone.append(generation)

    @activity(max_attempts=1)
    def saga(ctx, tries: int) -> int:
        ctx.sync.compensate(refund, ctx.generation, step="refund")
        if not ctx.generation:
            tries = ctx.sync.run("flaky", flaky, max_attempts=3, retry_delay=0, timeout=0.3)
            assert threads[-1] is threading.current_thread()
            ctx.sync.continue_as_new(tries)
        try:
            ctx.sync.run("refuse", refuse)
        except StepFailedError:
            ctx.sync.undo("sorry")
        return tries

    seen = await serve(saga, refund)
    handle = await client.submit(saga, 0)
    await seen.wait(events.StepRetrying, 2)
    overran.set()
    assert await handle.result(PATIENCE) == 3
    assert undone == [1]


async def test_emit_from_steps_and_from_a_handlers_own_threads(client, serve):
    @activity
    async def awaiting(ctx) -> None:
        await ctx.run("talk", lambda: ctx.sync.emit("out", "a"))

    @activity
    def plain(ctx) -> None:
        ctx.sync.run("talk", lambda: ctx.sync.run("inner", ctx.sync.emit, "out", "a", returns=None))
        with ThreadPoolExecutor() as pool:
            pool.submit(ctx.sync.emit, "out", "b").result()

    await serve(awaiting, plain)
    for each, expected in ((awaiting, [("talk", "a")]), (plain, [("inner", "a"), (None, "b")])):
        handle = await client.submit(each)
        assert [(item.step, item.value) async for item in handle.stream("out")] == expected
        await handle.result(PATIENCE)


@pytest.mark.parametrize("reason", ["cancelled", "shutdown"])
async def test_an_abort_ends_a_blocked_wait(client, start_worker, reason):
    loop, reasons = asyncio.get_running_loop(), asyncio.Queue()

    @activity
    def waiter(ctx) -> None:
        loop.call_soon_threadsafe(reasons.put_nowait, "begun")
        try:
            ctx.sync.wait_for_signal("never")
        except RunAbortedError as error:
            loop.call_soon_threadsafe(reasons.put_nowait, error.reason)
            raise

    worker = await start_worker(waiter, wait_grace=NEVER, poll_interval=NEVER)
    handle = await client.submit(waiter)
    await reasons.get()
    while not await client.storage.waits(handle.id):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await (handle.cancel() if reason == "cancelled" else worker.stop(grace=0))
    assert await asyncio.wait_for(reasons.get(), PATIENCE) == reason


async def test_a_step_that_outlasts_its_runs_timeout_is_recorded(client, serve):
    calls = []

    @activity(timeout=0.3, retry_delay=0)
    def slow(ctx) -> int:
        ctx.sync.run("slow", lambda: calls.append(ctx.signal.wait_blocking(PATIENCE)))
        return ctx.attempt

    await serve(slow)
    assert await (await client.submit(slow)).result(PATIENCE) == 2
    assert calls == [True]


async def test_the_wrong_form_is_explained(client, serve):
    @activity
    async def blocks(ctx) -> None:
        ctx.sync.sleep("nap", 0)

    @activity
    def drops(ctx) -> None:
        ctx.sleep("nap", 0)

    await serve(blocks, drops)
    for each, remedy in ((blocks, "block the event loop"), (drops, r"ctx\.sync\.sleep")):
        with pytest.raises(ActivityFailedError, match=f"WorkflowError.*{remedy}"):
            await (await client.submit(each)).result(PATIENCE)


async def test_around_thread_is_entered_once_in_each_thread(client, make_worker):
    log = []

    class Hygiene:
        @contextlib.contextmanager
        def around_thread(self, ctx):
            log.append((ctx.activity_type, threading.current_thread()))
            yield
            log.append(("left", threading.current_thread()))
            raise OSError

    def step() -> None:
        log.append(("step", threading.current_thread()))

    @activity
    def plain(ctx) -> None:
        ctx.sync.run("step", step)

    @activity
    async def awaiting(ctx) -> None:
        await ctx.run("step", step)
        await ctx.run("no thread", asyncio.sleep, 0)

    worker = make_worker(plain, awaiting)
    worker.observe(Hygiene())
    seen, listeners_threads = Recording(worker), set()
    worker.on(events.ListenerError, lambda _: listeners_threads.add(threading.current_thread()))
    await worker.start()
    for each in (plain, awaiting):
        log.clear()
        await (await client.submit(each)).result(PATIENCE)
        assert [what for what, _ in log] == [each.name, "step", "left"]
        assert len({thread for _, thread in log} - {threading.current_thread()}) == 1
    assert len(seen.of(events.ListenerError, during="around_thread")) == 2
    assert listeners_threads == {threading.current_thread()}
