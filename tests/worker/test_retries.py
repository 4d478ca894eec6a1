"""What becomes of a handler that raises."""

import asyncio
import math
from datetime import timedelta

import pytest

from runnerq import (
    ActivityFailedError,
    Failure,
    NonRetryableError,
    RetryableError,
    activity,
    events,
)
from runnerq.rules import retry
from tests.support.watching import Recording, names


class CardDeclinedError(NonRetryableError):
    pass


class ThrottledError(RetryableError):
    retry_after = timedelta(minutes=1)


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError


async def failure_of(handle):
    with pytest.raises(ActivityFailedError) as failed:
        await handle.result(30)
    return failed.value.status, failed.value.failure


def test_the_wait_doubles_to_its_cap_with_a_tenth_of_jitter():
    waits = [retry.backoff(attempt, 2, 10, chance=0.5) for attempt in (1, 2, 3, 4, 10**9)]
    assert waits == [2, 4, 8, 10, 10]
    assert [retry.backoff(1, 100, 100, chance) for chance in (0, 1)] == pytest.approx([90, 110])


@pytest.mark.parametrize(
    ("error", "wait"),
    [
        (RetryableError("", retry_after=30), 30),
        (RetryableError("", retry_after=timedelta(seconds=30)), 30),
        (RetryableError("", retry_after=" 30"), 30),
        (RetryableError("", retry_after=-1), 0),
        (RetryableError("", retry_after=math.nan), None),
        (RetryableError("", retry_after="soon"), None),
        (RetryableError(), None),
        (ThrottledError(), 60),
        (ExceptionGroup("", [ValueError(), ThrottledError(), RetryableError("", 5)]), 60),
    ],
)
def test_an_error_may_choose_the_wait(error, wait):
    assert retry.chosen_wait(error) == wait


def test_a_failure_keeps_its_causes_and_notes_and_survives_a_cycle():
    inner, outer = KeyError("sku"), ValueError("no price")
    outer.__cause__, inner.__cause__ = inner, outer
    outer.add_note("while pricing line 3")
    failure = Failure.from_exception(outer)
    assert (str(failure), str(failure.cause)) == ("ValueError: no price", "KeyError: 'sku'")
    assert failure.traceback.endswith("ValueError: no price\nwhile pricing line 3\n")
    assert Failure.from_dict(failure.to_dict()) == failure


async def test_any_exception_retries_until_one_attempt_succeeds(client, storage, start_worker):
    @activity(retry_delay=0.01, max_attempts=None)
    async def flaky(ctx) -> int:
        if ctx.attempt < 3:
            raise OSError("not yet")
        return ctx.attempt

    await start_worker(flaky)
    handle = await client.submit(flaky)
    assert await handle.result(30) == 3
    retries = [e for e in await storage.events(handle.id) if e.name == "activity_retrying"]
    waits = [(event.due_at - event.at).total_seconds() for event in retries]
    assert waits == pytest.approx([0.01, 0.02], rel=0.101)


async def test_the_last_attempt_is_a_dead_letter(client, storage, start_worker):
    @activity(retry_delay=0, max_attempts=2)
    async def broken(ctx):
        try:
            {}["sku"]
        except KeyError as error:
            raise ValueError(f"attempt {ctx.attempt}") from error

    await start_worker(broken)
    handle = await client.submit(broken)
    status, failure = await failure_of(handle)
    assert (status, failure.type, failure.message) == ("dead_letter", "ValueError", "attempt 2")
    assert "in broken" in failure.traceback
    assert failure.cause.type == "KeyError"
    assert (await storage.get_activity(handle.id)).last_error == failure
    assert (await names(storage, handle.id))[2:] == [
        "activity_retrying",
        "activity_started",
        "activity_dead_letter",
    ]


async def test_a_handler_steers_its_retry(client, storage, start_worker):
    errors = [
        CardDeclinedError("no"),
        ExceptionGroup("all final", [CardDeclinedError()]),
        ExceptionGroup("mixed", [CardDeclinedError(), OSError()]),
        RetryableError("later", retry_after=7200),
        RetryableError("never", retry_after=math.inf),
    ]

    @activity(retry_delay=100)
    async def fail(ctx, index: int):
        raise errors[index]

    heard = Recording(await start_worker(fail))
    handles = await client.submit_many(fail, range(len(errors)))
    await heard.wait(events.AttemptFailed, len(errors))
    rows = [await storage.get_activity(handle.id) for handle in handles]
    assert [row.status for row in rows] == ["failed"] * 2 + ["scheduled"] * 3
    (chosen,) = heard.of(events.ActivityRetrying, activity_id=handles[3].id)
    assert chosen.due_at - chosen.at == timedelta(hours=2)


async def test_whatever_a_handler_raises_is_an_ordinary_failed_attempt(client, start_worker):
    kinds = [SystemExit, KeyboardInterrupt, asyncio.CancelledError, TimeoutError, GeneratorExit]
    errors = [kind() for kind in kinds]
    errors += [UnprintableError(), BaseExceptionGroup("many", [SystemExit(), OSError()])]

    @activity(max_attempts=2, retry_delay=0)
    async def on_loop(ctx, index: int):
        await asyncio.sleep(0)
        raise errors[index]

    @activity(max_attempts=2, retry_delay=0)
    def in_thread(ctx, index: int):
        raise errors[index]

    @activity(max_attempts=1)
    def exhausted(ctx):
        next(iter(()))

    @activity(max_attempts=1)
    async def cancels_itself(ctx):
        asyncio.current_task().cancel()
        await asyncio.sleep(3600)

    worker = await start_worker(on_loop, in_thread, exhausted, cancels_itself)
    heard = Recording(worker)
    for kind in (on_loop, in_thread):
        for index, handle in enumerate(await client.submit_many(kind, range(len(errors)))):
            status, failure = await failure_of(handle)
            assert (status, failure.type) == ("dead_letter", type(errors[index]).__name__)
    assert "StopIteration" in str(await failure_of(await client.submit(exhausted)))
    assert (await failure_of(await client.submit(cancels_itself)))[1].type == "CancelledError"
    await worker.stop()
    assert {event.cause for event in heard.of(events.AttemptFailed)} == {"error"}
    assert len(heard.of(events.ActivityRetrying)) == 2 * len(errors)
    assert not heard.of(events.WorkerError)


async def test_any_message_is_stored_escaped_and_bounded(client, start_worker):
    @activity(max_attempts=1)
    async def shout(ctx, times: int):
        ctx.progress(1, message="a\0\ud800")
        raise ValueError("a\0b\ud800" + "x" * times)

    await start_worker(shout)
    short, huge = await client.submit_many(shout, [0, 100_000_000])
    assert (await failure_of(short))[1].message == r"a\x00b\ud800"
    _, failure = await failure_of(huge)
    assert "[truncated 99996004 characters]" in failure.message
    assert len(str(failure.to_dict())) < 20_000
