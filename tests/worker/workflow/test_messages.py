"""Each message is received once, in the order sent."""

import asyncio
import contextlib
from dataclasses import dataclass

import pytest

from runnerq import (
    ActivityFailedError,
    ActivityNotFoundError,
    ConfigurationError,
    InboxFullError,
    InvalidStatusError,
    NonRetryableError,
    SignalTimeoutError,
    activity,
    events,
)
from runnerq.activities.handles import current_run
from runnerq.data.ids import new_ids
from runnerq.runtime.tasks import settle
from tests.support.proxy import Proxy
from tests.worker.workflow.conftest import NEVER, assert_histories_fold

CHAT = {"idempotency_key": "chat-7", "on_duplicate": "return_unfinished"}


@dataclass
class Note:
    text: str


@activity
async def take(ctx, count: int) -> list:
    taken = [await ctx.receive("inbox") for _ in range(count)]
    if ctx.metadata.get("gated"):
        await ctx.wait_for_signal("go")
    return taken


async def test_early_and_late_messages_come_in_order(client, storage, serve):
    handle = await client.submit(take, 4)
    await client.send(handle.id, "inbox", 1)
    await client.send(handle.id, "other", "unread")
    for _ in range(2):
        await handle.send("inbox", None, idempotency_key="twice")
    seen = await serve(take, poll_interval=NEVER)
    await seen.wait(events.ActivityParked)
    await handle.send("inbox", "\0")
    assert (await seen.wait(events.ActivityParked, 2)).waits == ("$receive:inbox:4",)
    await handle.send("inbox", [4])
    assert await handle.result(30) == [1, None, "\0", [4]]

    await handle.send("inbox", None, idempotency_key="twice")
    with pytest.raises(InvalidStatusError, match=r"it is completed.*return_unfinished"):
        await handle.send("inbox", 5)
    with pytest.raises(ActivityNotFoundError):
        await client.send(new_ids(1)[0], "inbox", 5)
    (unread,) = await storage.unread_messages(handle.id)
    assert (unread.topic, unread.value.data) == ("other", "unread")
    await assert_histories_fold(storage)


async def test_a_timeout_and_a_lost_race_keep_their_numbers_through_a_retry(client, serve):
    @activity
    async def flow(ctx):
        with contextlib.suppress(SignalTimeoutError):
            return ["too early", await ctx.receive("inbox", timeout=0)]
        await ctx.race("r", ctx.receive("inbox"), ctx.sleep("nap", 0.01))
        first = await ctx.receive("inbox")
        if not ctx.deps:
            raise NonRetryableError
        return [first, await ctx.receive("inbox")]

    seen = await serve(flow, deps=(mended := []))
    handle = await client.submit(flow)
    await seen.wait(events.StepCompleted, step="r")
    await handle.send("inbox", 1)
    await seen.wait(events.ActivityFailed)
    mended.append(True)
    await client.retry(handle.id)
    await handle.send("inbox", 2)
    assert await handle.result(30) == [1, 2]


@pytest.mark.parametrize("rival", ["step", "sleep", "timeout"])
async def test_a_receive_that_loses_takes_nothing(client, serve, rival):
    @activity
    async def flow(ctx):
        taken, turn = [], 0
        while len(taken) < 25:
            turn += 1
            pause = turn % 9 * 0.002
            if rival == "timeout":
                with contextlib.suppress(TimeoutError):
                    taken.append(await asyncio.wait_for(ctx.receive("inbox"), pause))
                continue
            other = (
                ctx.run(f"step-{turn}", asyncio.sleep, pause)
                if rival == "step"
                else ctx.sleep(f"nap-{turn}", pause)
            )
            index, value = await ctx.race(f"race-{turn}", other, ctx.receive("inbox"))
            taken += [value] * index
        return taken

    await serve(flow, wait_grace=1)
    handle = await client.submit(flow)
    for number in range(25):
        await handle.send("inbox", number)
    assert await handle.result(30) == list(range(25))


async def test_branches_that_share_a_topic_need_names(client, serve):
    @activity
    async def flow(ctx, how: str):
        steps = ("a", "b") if how == "named" else (None, None)
        together = asyncio.gather if how == "asyncio" else ctx.gather
        return sorted(await together(*(ctx.receive("inbox", step=step) for step in steps)))

    await serve(flow)
    for how in ("ctx", "asyncio"):
        with pytest.raises(ActivityFailedError, match=r"WorkflowError.*step="):
            await (await client.submit(flow, how)).result(30)
    handle = await client.submit(flow, "named", send=("inbox", 1))
    await handle.send("inbox", 2)
    assert await handle.result(30) == [1, 2]


async def test_a_misfit_is_taken_and_a_loop_goes_on(runnerq_env):
    @activity
    async def flow(ctx):
        return [note.text async for note in ctx.messages("inbox", type=Note, idle=3600)]

    env = runnerq_env
    env.worker(flow)
    handle = await env.client.submit(flow)
    for message in (Note("a"), "secret", Note("b")):
        await handle.send("inbox", message)
        await env.run_until_idle()
    await env.skip_time(3600)
    assert await handle.result(30) == ["a", "b"]
    history = await env.storage.events(handle.id)
    (rejected,) = (event for event in history if isinstance(event, events.MessageRejected))
    assert "secret" not in rejected.failure.message


async def test_a_workflow_sends_signals_and_cancels_once(client, storage, serve):
    @activity
    async def flow(ctx):
        child = await ctx.spawn(take, 2, step="child", metadata={"gated": "yes"})
        other = await ctx.spawn(take, 1, step="other")
        await ctx.send(child.id, "inbox", "by id", step="send")
        await child.send("inbox", "by handle")
        await child.signal("go")
        await other.cancel()
        await other.cancel()
        status = await other.status()
        await ctx.sleep("replay", 0.1)
        with pytest.raises(InvalidStatusError):
            await other.send("inbox", "late")
        await ctx.sleep("again", 0.1)
        return [await child.result(), status]

    seen = await serve(flow, take)
    handle = await client.submit(flow)
    assert await handle.result(30) == [["by id", "by handle"], "cancelled"]
    assert [event.sender_id for event in seen.of(events.MessageSent)] == [handle.id] * 2
    assert len(seen.of(events.SignalReceived)) == 1


async def test_a_conversation_that_ends_hands_its_messages_on(client, storage, serve):
    assert await client.find(take, "chat-7") is None
    first = await client.submit(take, 1, **CHAT, send=("inbox", "a"))
    await first.send("inbox", "by id")
    for message in "bcd":
        same = await client.submit(take, 2, **CHAT, send=("inbox", message, message))
    assert (first.created, same.created, same) == (True, False, first)
    seen = await serve(take)
    await seen.wait(events.ActivityParked)
    second, third = [client.handle(take, e.successor_id) for e in seen.of(events.MessagesHandedOn)]
    assert await client.find(take, "chat-7") == third
    assert await client.submit(take, 2, **CHAT, send=("inbox", "b", "b")) == third
    await client.submit(take, 2, **CHAT, send=("inbox", "e"))
    assert [await each.result(30) for each in (first, second, third)] == [
        ["a"],
        ["b", "c"],
        ["d", "e"],
    ]
    assert [each.value.data for each in await storage.unread_messages(first.id)] == ["by id"]

    assert not (await client.submit(take, 1, **CHAT, send=("inbox", "b", "b"))).created
    assert (await client.submit(take, 1, **CHAT)).created
    await assert_histories_fold(storage)


async def test_one_that_received_nothing_has_no_successor(client, storage, serve):
    await serve(take)
    handle = await client.submit(take, 0, **CHAT, send=("inbox", "a"))
    await handle.result(30)
    assert len(await storage.list()) == len(await storage.unread_messages(handle.id)) == 1


async def test_a_submit_whose_reply_is_lost_sends_once(dsn, client, storage):
    async with Proxy(dsn) as proxy, type(storage).connect(proxy.dsn) as proxied:
        sender = type(client)(proxied, plugins=[])
        for options in (CHAT, CHAT, {}):
            lost = proxy.swallow_reply(b"runnerq.submit_and_send")
            handle = await sender.submit(take, 1, **options, send=("inbox", 1))
            await lost
        assert handle.created
    counts = [len(await storage.unread_messages(each.id)) for each in await storage.list()]
    assert counts == [1, 2]


async def test_a_send_rolls_back_with_the_callers_transaction(client, storage, db):
    async with db.transaction():
        handle = await client.submit(take, 1, **CHAT, send=("inbox", "kept"), connection=db)
    await (transaction := db.transaction()).start()
    await client.submit(take, 1, **CHAT, send=("inbox", "dropped"), connection=db)
    await transaction.rollback()
    assert [each.value.data for each in await storage.unread_messages(handle.id)] == ["kept"]


async def test_refusals(client, storage, db):
    handle = await client.submit(take, 1, **CHAT, send=("inbox", 1))
    with pytest.raises(ConfigurationError, match=r"\(topic, message\)") as refused:
        await client.submit(take, 1, send="secret")
    assert "secret" not in str(refused.value)
    await db.execute("UPDATE runnerq.inboxes SET unread = 100000")
    for send in (handle.send("inbox", 2), client.submit(take, 1, **CHAT, send=("inbox", 2))):
        with pytest.raises(InboxFullError, match="100,000 unread"):
            await send
    assert len(await storage.unread_messages(handle.id)) == 1


async def test_a_signal_that_was_taken_is_not_replaced_unless_it_did_not_fit(client, serve, caplog):
    @activity
    async def flow(ctx):
        return [await ctx.wait_for_signal("first"), await ctx.wait_for_signal("second", int)]

    seen = await serve(flow)
    handle = await client.submit(flow)
    assert await handle.signal("first", 1) is True
    await seen.wait(events.StepCompleted, step="first")
    assert await client.signal(handle.id, "first", 2) is False
    assert "already taken" in caplog.text
    await handle.signal("second", "two")
    await seen.wait(events.ActivityFailed)
    with pytest.raises(InvalidStatusError):
        await handle.signal("first", 3)
    assert await handle.signal("second", 2)
    await assert_histories_fold(client.storage)
    await client.retry(handle.id)
    assert await handle.result(30) == [1, 2]


@pytest.mark.parametrize("then", ["returns", "continues"])
async def test_a_receive_that_is_cancelled_as_it_takes_puts_its_message_back(
    client, storage, serve, monkeypatch, then
):
    @activity
    async def flow(ctx, impatient: bool):
        first = await ctx.receive("inbox")
        if impatient:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    limits.append(limit)
                    await ctx.receive("inbox")
            if then == "continues":
                await ctx.continue_as_new(False)
        return first

    async def try_waits_and_time_out(*arguments):
        reply = await try_waits(*arguments)
        if limits:
            limits.pop().reschedule(0)
            await settle()
        return reply

    limits, try_waits = [], storage.try_waits
    monkeypatch.setattr(storage, "try_waits", try_waits_and_time_out)
    handle = await client.submit(flow, True, **CHAT, send=("inbox", "a"))
    await client.submit(flow, False, **CHAT, send=("inbox", "b"))
    await serve(flow)
    await handle.result(30)
    assert await (await client.find(flow, "chat-7")).result(30) == "b"
    await assert_histories_fold(storage)


async def test_a_busy_reader_hands_over_before_its_timeout(client, start_worker, storage):
    @activity(timeout=100, max_attempts=1)
    async def reader(ctx) -> list:
        seen = []
        async for message in ctx.messages("inbox", idle=0):
            seen.append(await ctx.run(f"turn-{message}", spend_a_minute, message))
        return seen

    async def spend_a_minute(message):
        current_run.get().run.began -= 60
        return message

    handle = await client.submit(reader)
    for message in range(3):
        await handle.send("inbox", message)
    await start_worker(reader)
    assert await handle.result(30) == [0, 1, 2]
    history = await storage.events(handle.id)
    assert sum(isinstance(each, events.ActivitySnoozed) for each in history) == 3


async def test_a_replay_sees_the_latest_item_that_its_first_run_saw(client, start_worker):
    @activity
    async def counter(ctx) -> None:
        async for n in ctx.messages("inbox"):
            await ctx.emit("count", n)

    @activity(retry_delay=0)
    async def watcher(ctx) -> int:
        seen = await counting.latest("count", type=int)
        if ctx.attempt == 1:
            await ctx.run("move on", count_to, 2)
            raise ConnectionError
        return seen

    async def count_to(n):
        await counting.send("inbox", n)
        async for item in counting.stream("count"):
            if item.value == n:
                return

    await start_worker(counter, watcher)
    counting = await client.submit(counter)
    await count_to(1)
    assert await (await client.submit(watcher)).result(30) == 1
