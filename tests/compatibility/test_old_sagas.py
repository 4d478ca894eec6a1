"""The real 0.1.0 beside sagas, conversations and generations."""

import pytest

from runnerq import events
from runnerq.storage.messages import Act, Ending, Message, Write
from runnerq.testing.conformance.conversations import conversation
from runnerq.testing.conformance.moves import (
    EXECUTOR,
    FAILED,
    claim,
    compensation,
    end,
    id_of,
    park,
    receive,
    running,
)
from tests.support.old_release import old_release
from tests.support.watching import eventually
from tests.worker.workflow.conftest import assert_histories_fold, rows_left

APP = "tests.compatibility.undoing"
ROWS = "SELECT to_jsonb(a)::text FROM runnerq.activities a ORDER BY id"
RETRY = """
    try:
        await client.retry(UUID(id))
    except InvalidStatusError:
        return "refused"
"""


@pytest.fixture
def old():
    return old_release()


async def saga(storage, **given):
    run = await running(storage, "saga", **given)
    await storage.perform_acts(Write(EXECUTOR), [compensation(run, name) for name in "ab"])
    return run


async def test_its_reaper_and_its_cancel_start_compensations_which_it_runs(old, storage, dsn, db):
    async def all_finished():
        return all(each.finished_at for each in await storage.list())

    reaped, cancelled = await saga(storage, max_attempts=1, lease=0), await saga(storage)
    await receive(storage, cancelled, "never")
    await park(storage, cancelled, "never")
    async with old.worker(dsn, APP):
        await old.client(dsn, "await client.cancel(UUID(id))", id=id_of(cancelled))
        await eventually(all_finished)

    for run in (reaped, cancelled):
        children = sorted(await storage.list(parent_id=id_of(run)), key=lambda a: a.finished_at)
        assert [(await storage.get_result(child.id)).data for child in children] == ["b", "a"]
        assert await old.client(dsn, RETRY, id=id_of(run)) == "refused"
    await assert_histories_fold(storage)


async def everything_new(storage):
    """Leaves activities of each new kind, finished and not."""
    for data in "123":
        await storage.submit_and_send(Write(), conversation(), Message("inbox", data, data))
    for ending in (Ending(events.ActivityContinued, delay=0), None):
        (run,) = await claim(storage)
        await receive(storage, run, "next")
        request = {"stream": "out", "writer": 1, "before": 0}
        emit = Act(id_of(run), run.token, "emit", "", request, "[1]")
        await storage.perform_acts(Write(EXECUTOR), [emit])
        await end(storage, run, ending)
    await end(storage, await saga(storage), FAILED)
    await saga(storage)
    await end(storage, await running(storage, "loop"), Ending(events.ActivityContinued, delay=0))


async def test_its_repair_harms_nothing(old, client, storage, dsn, db):
    await everything_new(storage)
    await end(storage, afresh := await running(storage, "saga"), FAILED)
    await client.retry(id_of(afresh), fresh=True)
    (run,) = await claim(storage, 1, ["saga"])
    await storage.perform_acts(Write(EXECUTOR), [compensation(run, "late")])
    await end(storage, run, FAILED)
    before = await db.fetch(ROWS)
    await db.execute("UPDATE runnerq.activities SET priority = 3 WHERE type IN ('saga', 'undo')")
    await old.client(
        dsn, "return [verdict.result async for verdict in storage.verify(repair=True)]"
    )
    assert await db.fetch(ROWS) == before
    await assert_histories_fold(storage)


async def test_its_sweep_leaves_no_row(old, client, storage, dsn, db):
    async def swept():
        return not await rows_left(db)

    await everything_new(storage)
    while unfinished := [each for each in await storage.list() if not each.finished_at]:
        await client.cancel(unfinished[0].id)
    retention = {"completed": 0.01, "failed": 0.01, "interval": 0.05}
    async with old.worker(dsn, APP, retention=retention):
        await eventually(swept)
    assert not await db.fetch("SELECT FROM runnerq.messages")
