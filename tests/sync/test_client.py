"""SyncClient: blocking calls, from threads and forked children."""

import asyncio
import contextlib
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from runnerq import (
    ActivityCancelledError,
    ActivityNotFoundError,
    ConfigurationError,
    DuplicateActivityError,
    SchemaError,
    StorageError,
    SyncClient,
    activity,
    events,
)
from tests.support.processes import ROOT


@activity
async def double(ctx, n: int) -> int:
    return 2 * n


@activity
async def approval(ctx) -> str:
    return await ctx.wait_for_signal("answer", type=str)


@activity
def delegate(ctx, n: int) -> int:
    return ctx.deps.submit(double, n).result(timeout=30)


def client_threads():
    return [thread for thread in threading.enumerate() if thread.name == "runnerq-client"]


async def test_submits_signals_commands_and_results(sync, start_worker):
    def script():
        assert sync.submit(double, 2).result(timeout=30) == 4
        assert [handle.result() for handle in sync.submit_many(double, range(3))] == [0, 2, 4]

        asking = sync.submit(approval, idempotency_key="k")
        again = sync.submit(approval, idempotency_key="k")
        assert (again, again.created, asking.created) == (asking, False, True)
        with pytest.raises(DuplicateActivityError):
            sync.submit(approval, idempotency_key="k", on_duplicate="no_reuse")
        with pytest.raises(TimeoutError, match="carries on"):
            asking.result(timeout=0.01)
        sync.cancel(asking.id)
        with pytest.raises(ActivityCancelledError):
            asking.result()
        sync.retry(asking.id)
        sync.signal(asking.id, "answer", "yes")
        assert sync.handle(approval, str(asking.id)).result(timeout=30) == "yes"
        sync.delete(asking.id)
        with pytest.raises(ActivityNotFoundError):
            asking.result()

        schedule = sync.schedules.set("yearly", double, 21, cron="@yearly")
        assert sync.schedules.list() == [schedule]
        assert sync.schedules.trigger("yearly").result(timeout=30) == 42

    await start_worker(double, approval)
    await asyncio.to_thread(script)


async def test_a_threaded_handler_can_use_it(sync, client, start_worker):
    await start_worker(delegate, double, deps=sync, wait_grace=0)
    handle = await client.submit(delegate, 4)
    assert await handle.result(timeout=30) == 8
    assert await client.storage.steps(handle.id) == []


def test_each_callers_trace_context_reaches_around_submit(sync):
    seen = {}

    class Tracing:
        def around_submit(self, submission):
            seen[submission.activity_ids[0]] = trace.get_current_span().get_span_context().trace_id
            return contextlib.nullcontext()

    def traced(trace_id):
        with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(trace_id, 1, False))):
            return sync.submit(double, 1).id, trace_id

    sync.observe(Tracing())
    with ThreadPoolExecutor(4) as pool:
        assert dict(pool.map(traced, range(1, 21))) == seen


def test_lazy_inputs_are_read_on_the_callers_thread(sync):
    readers = []
    sync.submit_many(double, (readers.append(threading.current_thread()) or 1 for _ in range(1)))
    assert readers == [threading.current_thread()]


def test_listeners_run_on_the_clients_thread_until_unsubscribed(sync):
    heard, cancelled = [], []
    unsubscribe = sync.on(
        events.ActivitySubmitted,
        lambda event: heard.append((event.activity_id, threading.current_thread())),
    )

    @sync.on("activity_cancelled")
    async def note(event):
        cancelled.append(event.activity_id)

    first = sync.submit(double, 1)
    unsubscribe()
    sync.submit(double, 2)
    sync.cancel(first.id)
    assert heard == [(first.id, *client_threads())]
    sync.close()
    unsubscribe()
    assert cancelled == [first.id]
    assert inspect.iscoroutinefunction(note)


def test_a_listener_can_unsubscribe_itself(sync):
    heard = []
    unsubscribe = sync.on(events.Event, lambda event: (heard.append(event), unsubscribe()))
    handles = sync.submit_many(double, range(3))
    assert [event.activity_id for event in heard] == [handles[0].id]


def test_mistakes_are_explained(sync, dsn, empty_dsn):
    with pytest.raises(ConfigurationError, match="must be a psycopg"):
        sync.submit(double, 1, connection=object())
    with pytest.raises(ConfigurationError, match="wait for itself"):
        sync.submit(double, 1, idempotency_key=lambda _: sync.pause())
    with pytest.raises(ConfigurationError, match="must be a psycopg"):
        sync.submit_many(double, [1], connection=object())
    with pytest.raises(ConfigurationError, match="not a str"):
        sync.submit_many(double, "12")
    with pytest.raises(ConfigurationError, match="nonesuch"):
        sync.on("nonesuch", print)
    with pytest.raises(SchemaError, match="migrate"):
        SyncClient(empty_dsn)
    with pytest.raises(ConfigurationError, match="nonesuch"):
        SyncClient(dsn, plugins=["nonesuch"])
    assert len(client_threads()) == 1


async def test_close_finishes_writes_ends_waits_and_leaves_nothing(sync, db):
    entered, flushed = threading.Semaphore(0), []

    class Watching:
        def around_submit(self, submission):
            entered.release()
            return contextlib.nullcontext()

        def flush(self):
            flushed.append(True)

    handle = sync.submit(double, 1)
    sync.observe(Watching())
    with ThreadPoolExecutor(2) as pool:
        waiting = pool.submit(handle.result)
        writing = pool.submit(sync.submit_many, double, range(500))
        assert entered.acquire(timeout=30)
        sync.close()
        assert len(writing.result()) == 500
        assert isinstance(waiting.exception(), StorageError)

    sync.close()
    with pytest.raises(StorageError, match="closed"):
        sync.submit(double, 1)
    assert (flushed, client_threads()) == ([True], [])
    assert await db.fetchval("SELECT count(*) FROM runnerq.activities") == 501


async def test_eight_threads_and_forked_children_lose_nothing(dsn, db):
    # In a process of its own, because a child of pytest could not exit in the ordinary way.
    command = [sys.executable, "-Wignore::DeprecationWarning", "-m", "tests.support.forking", dsn]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (finished.returncode, finished.stderr) == (0, "")

    stored = await db.fetch("SELECT activity_id::text, data::text FROM runnerq.inputs")
    assert sorted(" ".join(row) for row in stored) == sorted(finished.stdout.splitlines())
    senders = {data for _, data in stored}
    assert senders == {*(f'"thread{n}"' for n in range(8)), *(f'"child{n}"' for n in range(4))}
