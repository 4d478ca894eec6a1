"""A crowd of sleepers that falls due holds up no other type, and no higher priority."""

import pytest

from runnerq.testing.conformance import moves
from tests.postgres.test_costs import FILL, TYPES, Turns

CROWD = 3000
RANK = """
UPDATE runnerq.activities SET priority = $2 WHERE type = $1 AND due_at > now() - interval '50 s'
"""


async def running(db):
    return dict(
        await db.fetch(
            "SELECT type || '/' || priority, count(*) FROM runnerq.activities"
            " WHERE status = 'running' GROUP BY 1"
        )
    )


@pytest.mark.parametrize("crowd", ["paused", "limited", "unserved", "served"])
@pytest.mark.parametrize("priority", [1, 3])
async def test_another_types_crowd(storage, db, crowd, priority):
    await db.execute(FILL, "crowd-", 1, "waiting", -100, CROWD)
    await db.execute(FILL, "job-", 1, "waiting", -1, 1)
    await db.execute(RANK, "job-0", priority)
    if crowd == "paused":
        await storage.set_paused("crowd-0", True)
    elif crowd == "limited":
        await storage.set_limit("crowd-0", 1, None)
    await moves.claim(storage, 10, ["job-0"] if crowd == "unserved" else ["job-0", "crowd-0"])
    status = await db.fetchval("SELECT status FROM runnerq.activities WHERE type = 'job-0'")
    # Among equals that can start, it is in line behind those that were due before it.
    assert status == ("pending" if (crowd, priority) == ("served", 1) else "running")


async def test_urgent_sleepers_fill_a_claim_before_their_own_types_crowd(storage, db):
    await db.execute(FILL, "job-", 1, "waiting", -100, CROWD)
    await db.execute(FILL, "job-", 1, "waiting", -2, 500)
    await db.execute(FILL, "rare-", 1, "waiting", -3, 1)
    for type in ("job-0", "rare-0"):
        await db.execute(RANK, type, 3)
    await moves.claim(storage, 200, ["job-0", "rare-0"])
    assert await running(db) == {"job-0/3": 199, "rare-0/3": 1}


async def test_a_crowd_that_cannot_start_becomes_a_backlog_and_then_costs_nothing(storage, db):
    await db.execute(FILL, "unserved-", 1, "waiting", -100, 250)
    for _ in range(3):
        reply = await storage.exchange(moves.Write("w"), [], ["job-0"], 10, 60)
    assert reply.next_due is None
    assert [(stat.status, stat.depth) for stat in await storage.stats()] == [("pending", 250)]


@pytest.mark.parametrize("statistics", ["of an empty table", "of a few", "fresh"])
@pytest.mark.parametrize("served", [1, 50])
async def test_a_claim_does_not_read_the_crowd(db, statistics, served):
    await db.execute("ALTER TABLE runnerq.activities SET (autovacuum_enabled = false)")
    if statistics == "of a few":
        await db.execute(FILL, "job-", 2, "waiting", 1000, 5)
    await db.execute("VACUUM ANALYZE")
    turns = Turns(db, TYPES[:served])
    await db.execute(FILL, "unserved-", 1, "waiting", -100, 15_000)
    await db.execute(FILL, "job-", served, "waiting", 1000, 5000)
    await db.execute(FILL, "job-", served, "waiting", -1, 50)
    if statistics == "fresh":
        await db.execute("ANALYZE runnerq.activities")
    assert await turns.take(100) <= 2000
    assert len(turns.claimed) == 50
