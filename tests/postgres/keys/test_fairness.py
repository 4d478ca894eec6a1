"""Who gets the slots, and what it costs in rows read."""

import os
from collections import Counter

import pytest

from runnerq import Activity
from runnerq.storage.messages import Deployment, Outcome, Write
from runnerq.testing.conformance.moves import HOUR, claim, id_of, new, submit
from tests.postgres.test_costs import Turns

Job = Activity("job", key=str)
FULL_SIZE = "RUNNERQ_TEST_SIZE" in os.environ
CROWD = 100_000 if FULL_SIZE else 3000
SINGLY = """
INSERT INTO runnerq.turns (queue, type, version, priority, key, at)
SELECT queue, type, '', priority, key, due_at FROM runnerq.activities
"""
PARK_HEADS = """
UPDATE runnerq.activities SET status = 'waiting', due_at = NULL, line_place = -line_place
"""


@pytest.mark.parametrize("submitted", ["together", "singly"])
async def test_five_jobs_behind_fifty_thousand_start_within_two_claims(
    client, storage, db, submitted
):
    await client.submit_many(Job, range(50_000 if FULL_SIZE else 5000), key="whale")
    if submitted == "singly":
        await db.execute(SINGLY)
    await client.submit_many(Job, range(5), key="minnow")
    runs = await claim(storage, 50) + await claim(storage, 50)
    assert Counter(run.key for run in runs) == {"whale": 95, "minnow": 5}


@pytest.mark.parametrize("slots", [1, 3, 7, 40])
async def test_keys_and_work_with_none_take_equal_turns_across_types(storage, slots):
    types = [f"type-{number}" for number in range(10)]
    plain = await submit(storage, *(new(type) for type in types[:2] * 40))
    await submit(storage, *(new(type, key="wide") for type in types * 10))
    await submit(storage, *(new(types[0], key=key) for key in ["x", "y"] * 80))
    runs = [run for _ in range(120 // slots) for run in await claim(storage, slots, types)]
    shares = Counter(run.key for run in runs)
    assert set(shares) == {None, "wide", "x", "y"}
    assert max(shares.values()) - min(shares.values()) <= 2
    assert {id_of(run) for run in runs if run.key is None} == set(plain[: shares[None]])


async def test_one_key_gets_the_slots_of_claims_that_overlap(client, storage, db):
    await client.submit_many(Job, range(100), key="alone")
    await client.submit_many(Job, range(100), key=None, priority="low")
    async with db.transaction():
        await Turns(db, ["job"]).take(30)
        assert [run.key for run in await claim(storage, 30)] == ["alone"] * 30


async def test_pinned_work_takes_turns_only_on_its_version_and_shares_its_limit(client, storage):
    handles = await client.submit_many(Job, ["k"] * 4)
    for handle in handles[:3]:
        await client.repin(handle.id, "v1")
    await client.set_key_limit(Job, 2)
    (unpinned,) = await claim(storage)
    assert id_of(unpinned) == handles[3].id

    async def exchange(*done):
        outcomes = [Outcome(id_of(run), run.token, 0, "null") for run in done]
        own = Deployment("v2", ["v1", "v2"])
        return (await storage.exchange(Write("new"), outcomes, ["job"], 9, HOUR, own)).claims

    (first,) = await exchange()
    assert len(await exchange(unpinned, first)) == 2


@pytest.mark.parametrize("clutter", ["none", "future keys", "parked heads", "a paused key"])
@pytest.mark.parametrize(("work", "most"), [("plain", 460), ("two keys", 600), ("limited", 1600)])
async def test_a_turn_reads_no_more_beside_keys_that_cannot_start(client, db, clutter, work, most):
    await db.execute("ALTER TABLE runnerq.activities SET (autovacuum_enabled = false)")
    turns = Turns(db, ["job"])
    await client.submit_many(Job, ["warm"] * 2)
    await turns.take(2)
    crowd = [f"idle-{number}" for number in range(CROWD)]
    if clutter == "future keys":
        await client.submit_many(Job, crowd, delay=HOUR)
    elif clutter == "parked heads":
        await client.submit_many(Job, crowd, ordered=True)
        await db.execute(PARK_HEADS + "WHERE ordered")
        await client.submit_many(Job, crowd, ordered=True)
    elif clutter == "a paused key":
        await client.pause(Job, key="paused")
        await client.submit_many(Job, crowd, key="paused")
    for _ in range(CROWD // 1000 + 1):
        await turns.take(50)
    await db.execute("VACUUM runnerq.turns")
    assert await turns.take(50) <= 20

    if work == "limited":
        await client.set_key_limit(Job, 2)
        await client.submit_many(Job, list(range(300)) * 4)
    else:
        await client.submit_many(
            Job, ["a", "b"] * 600, **({"key": None} if work == "plain" else {})
        )
    for _ in range(4):
        read = await turns.take(50)
        assert read <= most
        assert len(turns.claimed) == 50
