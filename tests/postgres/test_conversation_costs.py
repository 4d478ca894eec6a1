"""The rows that a write reads do not grow with the queue, a conversation's past or its backlog."""

import pytest

from runnerq import events
from runnerq.data.records import UNFINISHED
from runnerq.postgres.calls import Calls
from runnerq.postgres.link.statements import SQL
from runnerq.storage.messages import Act, Command, Ending, Message, Wait, Write
from runnerq.testing.conformance.moves import FAILED, claim, compensation, end, id_of, new, running
from tests.postgres.test_costs import FILL, ROWS_READ

CHAT = {"idempotency_key": "chat", "on_duplicate": "return_unfinished"}
MANY = 500
FEW = 100


@pytest.fixture
def rows_read(db, monkeypatch):
    """By each statement of the storage, all on one connection, which keeps its first plans."""
    counts = []

    async def fetch(calls, statement, *arguments, extra_time=0):
        async with db.transaction():
            before = await db.fetchval(ROWS_READ)
            rows = await db.fetch(SQL[statement], calls.queue, *arguments)
            counts.append((await db.fetchval(ROWS_READ) - before, statement))
        return rows

    monkeypatch.setattr(Calls, "fetch", fetch)
    return counts


async def compensate(storage, run, count):
    if count:
        await storage.perform_acts(Write("w"), [compensation(run, str(n)) for n in range(count)])


@pytest.mark.parametrize("compensations", [0, 2])
@pytest.mark.parametrize("road", ["failure", "cancel", "reaper"])
async def test_a_bad_ending_beside_other_work(storage, db, rows_read, road, compensations):
    await db.execute(FILL, "other", 1, "pending", 0, MANY)
    run = await running(storage, max_attempts=1, lease=0 if road == "reaper" else 60)
    await compensate(storage, run, compensations)
    rows_read.clear()
    if road == "failure":
        await end(storage, run, FAILED)
    elif road == "cancel":
        await storage.command(Write(), Command("cancel_tree", id_of(run), UNFINISHED))
    else:
        await storage.reap(Write(), 10, [])
    assert max(rows_read)[0] < FEW
    assert len(await storage.list(type="undo")) == compensations


async def test_a_long_chain_of_compensations(storage, rows_read):
    run = await running(storage)
    await compensate(storage, run, MANY)
    await end(storage, run, FAILED)
    assert max(rows_read)[0] < 20 * MANY
    rows_read.clear()
    for _ in range(3):
        (undoing,) = await claim(storage, 10, ["undo"])
        await end(storage, undoing)
    assert max(rows_read[1:])[0] < FEW  # the first claim passes the index entries of those parked


async def test_an_old_conversation_with_a_backlog_and_a_long_stream(storage, db, rows_read):
    async def send():
        await storage.submit_and_send(Write(), new(**CHAT), Message("inbox", "1", None))

    async def turn(run, name):
        await send()
        await storage.send(Write(), id_of(run), Message("other", "1", name))
        wait = Wait(id_of(run), run.token, name, "receive", topic="inbox")
        assert (await storage.try_waits(Write("w"), [wait])).states[0].over
        await storage.load_history(id_of(run), wait)
        request = {"stream": "tokens", "writer": 1, "before": 0}
        emit = Act(id_of(run), run.token, "emit", name, request, "[1, 2, 3]")
        await storage.perform_acts(Write("w"), [emit])
        (last,) = (await storage.read_stream(id_of(run), "tokens", None, 500)).items
        await storage.read_stream(id_of(run), "tokens", last.offset - 3, 500)

    for _ in range(MANY):
        await send()
    (run,) = await claim(storage)
    for n in range(2 * FEW):
        await turn(run, str(n))
    await end(storage, run, Ending(events.ActivityContinued, delay=0))
    await db.execute("VACUUM")
    rows_read.clear()

    (run,) = await claim(storage)
    await storage.load_history(id_of(run))
    await turn(run, "late")
    await end(storage, run, Ending(events.ActivityContinued, delay=0))
    (run,) = await claim(storage)
    assert (await end(storage, run)).events[-1].count == MANY
    assert max(rows_read)[0] < FEW, rows_read
