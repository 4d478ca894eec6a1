"""Messages and sagas under writes that race from several connections, or lose their replies."""

import asyncio
import random

import pytest

from runnerq import events
from runnerq.data.records import UNFINISHED
from runnerq.storage.delivery import deliver
from runnerq.storage.messages import Act, Command, Ending, Message, Outcome, Wait, Write
from runnerq.testing.conformance.conversations import conversation
from runnerq.testing.conformance.moves import (
    EXECUTOR,
    FAILED,
    HOUR,
    beat,
    claim,
    compensation,
    end,
    id_of,
    new,
    park,
    receive,
    resent,
    running,
    status,
)
from tests.support.watching import eventually
from tests.worker.workflow.conftest import assert_histories_fold

ROUNDS = 40
DEADLOCKS = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
BLOCKED = "SELECT count(*) FROM pg_locks WHERE NOT granted"
LEASES_OVER = "UPDATE runnerq.activities SET lease_expires_at = now() WHERE token <> 0"


@pytest.fixture
async def race(storage, db):
    """Sends writes at almost the same moment, each on a connection of its own."""
    rng = random.Random(1)

    async def soon(send):
        await asyncio.sleep(rng.choice([0, 0, 0.001, 0.002]))
        return await deliver(send, EXECUTOR, wait_if_busy=True)

    yield lambda *sends: asyncio.gather(*map(soon, rng.sample(sends, len(sends))))
    await assert_histories_fold(storage)
    assert await db.fetchval(DEADLOCKS) == 0


def ending(storage, run, ending=None):
    outcome = Outcome(id_of(run), run.token, 0, None if ending else "null", ending)
    return lambda write: storage.exchange(write, [outcome], [], 0, HOUR)


def cancelling(storage, id, how="cancel_tree"):
    return lambda write: storage.command(write, Command(how, id, UNFINISHED))


def telling(storage, data):
    activity = conversation()
    return lambda write: storage.submit_and_send(write, activity, Message("inbox", data, None))


def sending(run, target, name):
    return Act(id_of(run), run.token, "send", name, {"target": str(target), "topic": "inbox"}, "1")


async def hear_all(storage, run):
    heard = []
    while message := await receive(storage, run, f"all-{len(heard)}"):
        heard.append(message)
    return heard


async def undo_all(storage):
    """The inputs of the compensations that can run together, for each turn."""
    turns = []
    while runs := await claim(storage, types=["undo"]):
        turns.append(sorted(run.input.strip('"') for run in runs))
        for run in runs:
            await end(storage, run)
    assert not await storage.list(status=list(UNFINISHED))
    return turns


@pytest.mark.parametrize("rival", ["completion", "continuation", "park"])
async def test_sends_against_the_end_of_a_run(storage, race, rival):
    endings = {
        "completion": None,
        "continuation": Ending(events.ActivityContinued, delay=0),
        "park": Ending(events.ActivityParked, waits=["all-0"]),
    }
    for _ in range(ROUNDS):
        await telling(storage, "0")(Write())
        (run,) = await claim(storage)
        assert [await receive(storage, run, name) for name in ("first", "all-0")] == ["0", None]
        await race(ending(storage, run, endings[rival]), *(telling(storage, n) for n in "123"))
        (run,) = await claim(storage)
        assert sorted(await hear_all(storage, run)) == ["1", "2", "3"]
        await end(storage, run)


async def test_sends_against_a_cancel_are_each_stored_once(storage, race):
    for _ in range(ROUNDS):
        first = await telling(storage, "0")(Write())
        await race(cancelling(storage, first.id), *(telling(storage, n) for n in "12"))
        unread = [str(each.value.data) for each in await storage.unread_messages(first.id)]
        for run in await claim(storage):
            unread += await hear_all(storage, run)
            await end(storage, run)
        assert sorted(unread) == ["0", "1", "2"]


async def test_two_activities_send_to_each_other(storage, race):
    one, other = await running(storage), await running(storage)
    for n in range(ROUNDS):
        acts = sending(one, id_of(other), str(n)), sending(other, id_of(one), str(n))
        await race(*(lambda write, act=act: storage.perform_acts(write, [act]) for act in acts))
    assert [len(await hear_all(storage, run)) for run in (one, other)] == [ROUNDS] * 2


@pytest.mark.parametrize("how", ["cancel", "cancel_tree", "failure", "reaper"])
@pytest.mark.parametrize("rival", ["spawn", "completion", "failure", "compensate", "own failure"])
async def test_the_end_of_a_saga_against_its_child(storage, db, race, how, rival):
    async def one_round():
        saga = await running(storage, max_attempts=1)
        await storage.spawn(Write(EXECUTOR), beat(saga), "child", [new(depth=1)])
        (child,) = await claim(storage)
        acts = [compensation(saga, "a"), compensation(saga, "b"), compensation(child, "c")]
        await storage.perform_acts(Write(EXECUTOR), acts)
        wait = Wait(id_of(saga), saga.token, "result", "result", None, [id_of(child)])
        await storage.try_waits(Write(EXECUTOR), [wait])
        await db.execute(LEASES_OVER)

        grandchild, late = new(depth=2), compensation(child, "d")
        rivals = {
            "spawn": lambda write: storage.spawn(write, beat(child), "below", [grandchild]),
            "completion": ending(storage, child),
            "failure": ending(storage, child, FAILED),
            "compensate": lambda write: storage.perform_acts(write, [late]),
            "own failure": ending(storage, saga, FAILED),
        }
        roads = {
            "failure": ending(storage, saga, FAILED),
            "reaper": lambda write: storage.reap(write, 10, [beat(child)]),
        }
        await race(roads.get(how) or cancelling(storage, id_of(saga), how), rivals[rival])
        await roads["reaper"](Write())  # it passes over a tree that is in use

        steps = (await storage.load_history(id_of(child))).steps
        kept = await status(storage, id_of(child)) == "completed"
        expected = [name for name in "dc" if name in steps and not kept] + ["b", "a"]
        assert await undo_all(storage) == [[name] for name in expected]

    for _ in range(ROUNDS // 8):
        await one_round()


async def test_a_compensation_is_cancelled_as_the_one_before_it_finishes(storage, race):
    for _ in range(ROUNDS // 2):
        saga = await running(storage)
        acts = [compensation(saga, name) for name in "abcd"]
        await storage.perform_acts(Write(EXECUTOR), acts)
        await end(storage, saga, FAILED)
        (first,) = await claim(storage, types=["undo"])
        cancels = [cancelling(storage, act.request["id"]) for act in acts[1:3]]
        await race(ending(storage, first), *cancels)
        assert await undo_all(storage) == [["a"]]


async def test_each_act_and_ending_that_overlaps_its_repeat_takes_effect_once(storage, race):
    async def twice(send):
        write = Write(EXECUTOR)
        first, again = await asyncio.gather(
            send(write), send(resent(write)), return_exceptions=True
        )
        assert isinstance(first, Exception) or first.events == again.events
        assert (await send(resent(write))).events == again.events
        return [event.name for event in again.events]

    await telling(storage, "0")(Write())
    (run,), other = await claim(storage), await running(storage)
    own, failure = (id_of(run), run.token), FAILED.failure.to_json()
    backoff = {"step_attempt": 1, "delay": 1, "duration": 1}
    acts = [
        (compensation(run, "a"), ["step_completed"]),
        (Act(*own, "keep", "keep", {}, None), ["step_completed"]),
        (compensation(run, "b"), ["step_completed"]),
        (Act(*own, "undo", "undo", {}, None), ["activity_submitted", "step_completed"]),
        (sending(run, id_of(other), "send"), ["message_sent", "step_completed"]),
        (Act(*own, "retry_step", "flaky", backoff, failure), ["step_retrying"]),
        (Act(*own, "reject_message", "no", {"topic": "inbox"}, failure), ["message_rejected"]),
    ]
    for act, names in acts:
        assert await twice(lambda write, act=act: storage.perform_acts(write, [act])) == names
    assert await twice(telling(storage, "1")) == ["message_sent"]
    continuing = ending(storage, run, Ending(events.ActivityContinued, delay=0))
    assert await twice(continuing) == ["activity_continued"]

    (run,) = await claim(storage)
    assert await receive(storage, run, "first") == "0"
    handing_on = ["activity_completed", "activity_submitted", "messages_handed_on"]
    assert await twice(ending(storage, run)) == handing_on
    await storage.perform_acts(Write(EXECUTOR), [compensation(other, "c")])
    assert await twice(ending(storage, other, FAILED)) == ["activity_failed", "activity_submitted"]
    fresh = Command("retry_fresh", id_of(run := await running(storage, "other")), ["failed"])
    await end(storage, run, FAILED)
    assert await twice(lambda write: storage.command(write, fresh)) == ["activity_redriven"]


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.parametrize("parks", [True, False])
async def test_an_ending_waits_for_a_senders_open_transaction(storage, db, race, commits, parks):
    await telling(storage, "0")(Write())
    (run,) = await claim(storage)
    assert [await receive(storage, run, name) for name in ("first", "all-0")] == ["0", None]
    await (transaction := db.transaction()).start()
    await storage.submit_and_send_within(db, conversation(), Message("inbox", "1", None))
    ended = asyncio.create_task(park(storage, run, "all-0") if parks else end(storage, run))
    await eventually(lambda: db.fetchval(BLOCKED))
    await (transaction.commit() if commits else transaction.rollback())
    await ended
    assert [await hear_all(storage, run) for run in await claim(storage)] == [["1"]] * commits


async def test_a_repeat_that_straggles_in_after_the_next_attempt_emits_nothing(storage):
    run, write = await running(storage), Write(EXECUTOR)
    first, second = (
        Act(
            id_of(run),
            run.token,
            "emit",
            "step",
            {"stream": "s", "writer": n, "before": 0},
            f"[{n}]",
        )
        for n in (1, 2)
    )
    await storage.perform_acts(resent(write), [first])
    await storage.perform_acts(Write(EXECUTOR), [second])
    await storage.perform_acts(resent(write), [first])
    page = await storage.read_stream(id_of(run), "s", 0, 10)
    assert [(item.data, item.attempt) for item in page.items] == [("1", 1), ("2", 2)]
