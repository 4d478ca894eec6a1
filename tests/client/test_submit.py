"""Defining activities, submitting them, and waiting for their results."""

import asyncio
import pickle
from datetime import UTC, datetime, timedelta, timezone
from uuid import UUID, uuid4

import pytest

from runnerq import (
    Activity,
    ActivityFailedError,
    ActivityNotFoundError,
    Client,
    ConfigurationError,
    DuplicateActivityError,
    NonRetryableError,
    SerializationError,
    Status,
    StorageError,
    activity,
    events,
)
from runnerq.postgres import PostgresStorage
from tests.support.watching import Recording


@activity
async def double(ctx, number: int) -> int:
    if number < 0:
        raise NonRetryableError("negative")
    return number * 2


async def test_the_decorator_keeps_the_name_and_the_plain_function():
    @activity(name="orders.ping")
    def ping(ctx): ...

    assert (double.name, ping.name) == ("double", "orders.ping")
    assert await double.handler(None, 2) == 4
    with pytest.raises(ConfigurationError, match="contract with no handler"):
        Activity("ship").handler  # noqa: B018


@pytest.mark.parametrize("handler", [lambda: 1, lambda ctx, a, b: 1, lambda ctx: (yield), 3])
def test_a_handler_takes_a_context_and_perhaps_an_input(handler):
    with pytest.raises(ConfigurationError, match=r"takes \(ctx\) or \(ctx, input\)"):
        activity(handler)


@pytest.mark.parametrize(
    "options",
    [
        {"priority": "urgent"},
        {"priority": None},
        {"max_attempts": 0},
        {"max_attempts": True},
        {"timeout": 0},
        {"timeout": "30"},
        {"retry_delay": -1},
        {"max_retry_delay": float("nan")},
        {"delay": float("inf")},
        {"run_at": datetime(2030, 1, 1)},  # noqa: DTZ001
        {"delay": 1, "run_at": datetime(2030, 1, 1, tzinfo=UTC)},
        {"metadata": {"a": 1}},
        {"metadata": {"a": "\0"}},
        {"metadata": {"\ud800": "a"}},
        {"metadata": {"a": "x" * 20_000}},
        {"idempotency_key": ""},
        {"idempotency_key": "a\0"},
        {"idempotency_key": "\udfff"},
        {"idempotency_key": "é" * 513},
        {"on_duplicate": "replace"},
        {"max_retries": 3},
        {"name": "a\0b"},
        {"name": "\ud800"},
        {"name": " "},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_named_at_once(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        activity(**options)(double.handler)


async def test_options_default_then_inherit_then_yield_to_the_submit(client, storage):
    async def stored(kind, **options):
        row = await storage.get_activity((await client.submit(kind, **options)).id)
        return row.priority, row.max_attempts, row.timeout, row.retry_delay, row.max_retry_delay

    tuned = Activity("tuned", priority="low", max_attempts=3, timeout=timedelta(minutes=1))
    assert await stored(Activity("plain")) == ("normal", 20, 300, 2, 3600)
    assert await stored(tuned, retry_delay=1) == ("low", 3, 60, 1, 3600)
    unlimited = await stored(tuned, priority=" High", max_attempts=None, timeout=None)
    assert unlimited == ("high", None, None, 2, 3600)


async def test_a_result_reaches_another_client_by_id(client, dsn, start_worker):
    handle = await client.submit(double, 21)
    assert handle.created
    assert isinstance(handle.id, UUID)
    async with await PostgresStorage.connect(dsn) as other:
        same = Client(other).handle(Activity("double", output=int), str(handle.id).upper())
        waiters = asyncio.gather(same.result(), same.result(timedelta(seconds=30)))
        await start_worker(double)
        assert await waiters == [42, 42]
    assert same == handle


async def test_result_says_why_there_is_none(client, start_worker):
    handle = await client.submit(double, -1)
    for timeout in (0, 0.01):
        with pytest.raises(TimeoutError, match="carries on"):
            await handle.result(timeout)
        with pytest.raises(ActivityNotFoundError, match="queue 'default'"):
            await client.handle(double, uuid4()).result(timeout and 30)
    with pytest.raises(ConfigurationError, match="UUID"):
        client.handle(double, "42")

    await start_worker(double)
    with pytest.raises(ActivityFailedError, match="NonRetryableError: negative") as failed:
        await handle.result(30)
    copy = pickle.loads(pickle.dumps(failed.value))
    assert (copy.activity_id, copy.status) == (handle.id, Status.FAILED)
    assert copy.failure == failed.value.failure


async def test_closing_the_storage_ends_waits_and_submits(client, storage):
    waiting = asyncio.create_task((await client.submit(double, 1)).result())
    await storage.close()
    for call in (waiting, client.submit(double, 2)):
        with pytest.raises(StorageError, match="closed"):
            await call


async def test_submit_many_is_all_or_none_and_in_order(client, storage):
    with pytest.raises(SerializationError, match="item 2"):
        await client.submit_many(double, [1, 2, "three"])
    with pytest.raises(DuplicateActivityError):
        await client.submit_many(double, [1, 2, 1], idempotency_key=str, on_duplicate="no_reuse")
    with pytest.raises(ConfigurationError, match="list"):
        await client.submit_many(double, "123")
    with pytest.raises(ConfigurationError, match="an Activity"):
        await client.submit(double.handler, 1)
    assert await client.submit_many(double, []) == []
    assert await storage.list() == []

    handles = await client.submit_many(double, iter(range(5)))
    assert [(await storage.get_input(handle.id)).data for handle in handles] == [0, 1, 2, 3, 4]
    ids = [handle.id for handle in [*handles, await client.submit(double, 5)]]
    assert ids == sorted(ids)
    assert {id.version for id in ids} == {7}


async def test_concurrent_submits_share_a_write_and_a_bad_one_fails_alone(client, db):
    await asyncio.gather(*(client.submit(double, n) for n in range(100)))
    assert await db.fetchval("SELECT count(DISTINCT tx::text) FROM runnerq.events") == 1

    await client.submit(double, 3, idempotency_key="3")
    submits = [
        client.submit(double, n, idempotency_key=str, on_duplicate="no_reuse") for n in range(8)
    ]
    answers = await asyncio.gather(*submits, return_exceptions=True)
    assert isinstance(answers.pop(3), DuplicateActivityError)
    assert all(handle.created for handle in answers)


async def test_priority_comes_first_and_then_the_earliest_due(client, start_worker):
    order = []

    async def note(ctx, label):
        order.append(label)

    a, b = activity(name="a")(note), activity(name="b")(note)
    last = await client.submit(a, "low", priority="low")
    await client.submit(a, "normal 2")
    await client.submit(b, "normal 3")
    await client.submit(b, "normal 1", run_at=datetime(2020, 1, 1, tzinfo=UTC))
    await client.submit(a, "high", priority="high")
    await client.submit(b, "critical", priority="critical")
    await client.submit(a, "not due", priority="critical", delay=3600)
    await start_worker(a, b, concurrency=1)
    await last.result(30)
    assert order == ["critical", "high", "normal 1", "normal 2", "normal 3", "low"]


async def test_delayed_work_starts_when_due_with_no_poll(client, storage, start_worker):
    await start_worker(double, poll_interval=3600)
    noon = datetime(2100, 1, 1, 12, tzinfo=timezone(timedelta(hours=5)))
    far = await storage.get_activity((await client.submit(double, 1, run_at=noon)).id)
    assert (far.status, far.due_at, far.due_at.tzinfo) == ("scheduled", noon, UTC)

    handle = await client.submit(double, 1, delay=timedelta(milliseconds=100))
    await handle.result(30)
    submitted, started, _ = await storage.events(handle.id)
    assert started.at >= submitted.due_at == submitted.at + timedelta(milliseconds=100)


async def test_a_key_has_one_owner_per_queue_and_type(client, dsn, storage):
    heard = Recording(client)
    async with await PostgresStorage.connect(dsn) as twin:
        racers = [client, Client(twin)] * 5
        handles = await asyncio.gather(*(c.submit(double, 1, idempotency_key="k") for c in racers))
    assert len({handle.id for handle in handles}) == 1
    assert sum(handle.created for handle in handles) == 1

    assert (await client.submit(Activity("other"), idempotency_key="k")).created
    async with await PostgresStorage.connect(dsn, queue="elsewhere") as elsewhere:
        assert (await Client(elsewhere).submit(double, 1, idempotency_key="k")).created

    heard.clear()
    by_input = await client.submit_many(
        double, [7, 7, 0, 0], idempotency_key=lambda number: f"n{number}" if number else None
    )
    assert [handle.created for handle in by_input] == [True, False, True, True]
    assert by_input[0] == by_input[1]
    assert len(heard.of(events.ActivitySubmitted)) == 3


async def test_each_way_to_meet_a_duplicate(client, start_worker):
    def submit(number, policy="return_existing"):
        return client.submit(double, number, idempotency_key="k", on_duplicate=policy)

    async def refused_by(policy):
        with pytest.raises(DuplicateActivityError) as refusal:
            await submit(0, policy)
        return refusal.value.existing_id

    first = await submit(1)
    assert await refused_by("no_reuse") == await refused_by("allow_reuse_on_failure") == first.id
    failing = await submit(-1, "allow_reuse")
    assert failing.created
    assert await submit(0) == failing

    await start_worker(double)
    assert await first.result(30) == 2
    with pytest.raises(ActivityFailedError):
        await failing.result(30)
    assert await refused_by("no_reuse") == failing.id
    again = await submit(2, "allow_reuse_on_failure")
    assert await again.result(30) == 4
    assert await refused_by("allow_reuse_on_failure") == again.id


async def test_a_key_refused_within_one_call_names_no_stored_owner(client, storage):
    with pytest.raises(DuplicateActivityError, match="earlier input of the same call") as refusal:
        await client.submit_many(
            Activity("twice"), [1, 2], idempotency_key="shared", on_duplicate="no_reuse"
        )
    assert refusal.value.existing_id is None
    assert await storage.list() == []
