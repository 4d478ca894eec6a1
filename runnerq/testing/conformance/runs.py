"""Submits, claims, outcomes and leases."""

import asyncio
from datetime import UTC, datetime

import pytest

from runnerq.data.records import Status
from runnerq.errors import DuplicateActivityError
from runnerq.events import ActivityReleased, ActivityRetrying
from runnerq.rules.fold import fold
from runnerq.storage.messages import Checkpoint, Ending, NewActivity, Outcome, Step, Wait, Write
from runnerq.storage.protocol import Storage
from runnerq.testing.conformance.moves import (
    EXECUTOR,
    FAILED,
    FAILURE,
    HOUR,
    beat,
    claim,
    end,
    id_of,
    names,
    new,
    resent,
    running,
    status,
    submit,
)


class Runs:
    """From a submit to an outcome."""

    async def test_events_fold_to_what_was_stored(self, storage: Storage) -> None:
        payload = '{"nul":"\\u0000","big":1180591620717411303424}'
        activity = new(input=payload, priority="high", max_attempts=3, metadata={"a": "b"})
        history = list((await storage.submit(Write(), [activity])).events)
        (run,) = await claim(storage)
        history += [run.started, *(await end(storage, run, result=payload)).events]

        record = fold(history)
        assert (record.id, record.status, record.attempt) == (activity.id, "completed", 1)
        assert (record.priority, record.metadata) == ("high", {"a": "b"})
        assert (record.queue, record.executor_id, run.max_attempts) == (storage.queue, EXECUTOR, 3)
        assert run.input in (payload, None)
        assert await storage.load_inputs([activity.id, new().id]) == {activity.id: payload}
        standings = await storage.load_standings([activity.id, new().id])
        assert standings == {activity.id: (Status.COMPLETED, payload, None)}

    async def test_a_resent_write_takes_effect_once(self, storage: Storage) -> None:
        write, activities = Write(), [new(), new(idempotency_key="k", on_duplicate="no_reuse")]
        submitted = await storage.submit(write, activities)
        assert await storage.submit(resent(write), activities) == submitted

        write = Write(EXECUTOR)
        (run,) = (await storage.exchange(write, [], ["job"], 1, HOUR)).claims
        again = await storage.exchange(resent(write), [], ["job"], 1, HOUR)
        assert list(again.claims) == [run]

        write, outcomes = Write(EXECUTOR), [Outcome(id_of(run), run.token, 0.5, "1")]
        first = await storage.exchange(write, outcomes, [], 0, HOUR)
        again = await storage.exchange(resent(write), outcomes, [], 0, HOUR)
        assert (again.events, again.refused) == (first.events, {})
        assert len(await claim(storage)) == 1

    async def test_a_key_follows_its_policy(self, storage: Storage) -> None:
        def keyed(policy: str, type: str = "job") -> NewActivity:
            return new(type, idempotency_key="k", on_duplicate=policy)

        owner, same = await submit(storage, keyed("return_existing"), keyed("return_existing"))
        assert same == owner
        assert await submit(storage, keyed("no_reuse", "other")) != [owner]

        bystander = new()
        for policy in ("no_reuse", "allow_reuse_on_failure"):
            with pytest.raises(DuplicateActivityError) as refusal:
                await submit(storage, bystander, keyed(policy))
            assert refusal.value.existing_id == owner
        assert not await storage.load_standings([bystander.id])

        (run,) = await claim(storage)
        await end(storage, run, FAILED)
        for policy in ("allow_reuse_on_failure", "allow_reuse"):
            heir = keyed(policy)
            assert await submit(storage, heir) == [heir.id]
            assert await submit(storage, keyed("return_existing")) == [heir.id]

    async def test_claims_go_by_priority_and_then_by_due_time(self, storage: Storage) -> None:
        long_ago = datetime(2000, 1, 1, tzinfo=UTC)
        low, normal, older, critical, *_ = await submit(
            storage,
            new(priority="low", run_at=long_ago),
            new(),
            new("other", run_at=long_ago),
            new(priority="critical"),
            new(priority="critical", delay=HOUR),
            new("unserved", priority="critical"),
        )
        types = ["job", "other"]
        order = [id_of(run) for _ in range(5) for run in await claim(storage, 1, types)]
        assert order == [critical, older, normal, low]
        reply = await storage.exchange(Write(EXECUTOR), [], types, 1, HOUR)
        assert reply.next_due == pytest.approx(HOUR, rel=0.1)

    async def test_racing_claims_share_nothing(self, storage: Storage) -> None:
        ids = await submit(storage, *(new(type) for type in ["job", "other"] * 15))
        shares = await asyncio.gather(*(claim(storage, 7, ["job", "other"]) for _ in range(4)))
        assert max(map(len, shares)) <= 7
        shares.append(await claim(storage, 100, ["job", "other"]))
        assert sorted(id_of(run) for share in shares for run in share) == sorted(ids)

    async def test_a_failure_spends_an_attempt_and_a_release_does_not(
        self, storage: Storage
    ) -> None:
        await end(storage, await running(storage), Ending(ActivityReleased, delay=0))
        (run,) = await claim(storage)
        assert run.started.attempt == 1
        await end(storage, run, FAILED._replace(event=ActivityRetrying, delay=0))
        (run,) = await claim(storage)
        assert run.started.attempt == 2
        await end(storage, run, FAILED)
        standings = await storage.load_standings([id_of(run)])
        assert standings[id_of(run)] == (Status.FAILED, None, FAILURE)

    async def test_the_reaper_takes_only_expired_leases(self, storage: Storage) -> None:
        expired = await running(storage, lease=0)
        last_try = await running(storage, lease=0, max_attempts=1)
        spared = await running(storage, lease=0)
        renewed = await running(storage, lease=0)
        assert not (await storage.heartbeat([beat(renewed)], HOUR)).refused

        assert not await storage.reap(Write(EXECUTOR), 0, [])
        events = await storage.reap(Write(EXECUTOR), 100, [beat(spared)])
        assert {event.activity_id: event.name for event in events} == {
            id_of(expired): "activity_requeued",
            id_of(last_try): "activity_dead_letter",
        }

    async def test_every_write_of_a_lost_claim_is_refused(self, storage: Storage) -> None:
        stale = await running(storage, lease=0)
        await storage.reap(Write(EXECUTOR), 1, [])
        (current,) = await claim(storage)
        id, lost = id_of(stale), {0: "claim_lost"}

        checkpoint = Checkpoint(id, stale.token, Step("step", "run", "1"), 0.1)
        wait = Wait(id, stale.token, "nap", "sleep", 0)
        child = new(depth=1)
        assert (await storage.heartbeat([beat(stale), beat(current)], HOUR)).refused == lost
        assert (await storage.checkpoint(Write(EXECUTOR), [checkpoint])).refused == lost
        assert (await storage.try_waits(Write(EXECUTOR), [wait])).refused == lost
        assert (await storage.spawn(Write(EXECUTOR), beat(stale), "kid", [child])).refused == lost
        assert (await end(storage, stale)).refused == lost

        assert await storage.load_history(id) == ({}, {}, {})
        assert not await storage.load_standings([child.id])
        assert names((await end(storage, current)).events) == ["activity_completed"]

    async def test_queues_are_apart(self, storage: Storage, neighbour: Storage) -> None:
        run = await running(storage, lease=0, idempotency_key="k")
        await submit(storage, new())
        await storage.set_paused(None, True)

        assert not await claim(neighbour)
        assert not await neighbour.reap(Write(EXECUTOR), 100, [])
        assert not await neighbour.load_standings([id_of(run)])
        assert not await neighbour.load_inputs([id_of(run)])
        assert (await end(neighbour, run)).refused
        assert id_of(await running(neighbour, idempotency_key="k")) != id_of(run)
        assert await status(storage, id_of(run)) == "running"
