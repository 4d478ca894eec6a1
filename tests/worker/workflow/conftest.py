import asyncio
import functools
import gc

import pytest

from runnerq import events
from runnerq.postgres import PostgresStorage
from tests.support.watching import Recording

# So long that a test which needs a poll, or a grace to run out, hangs instead of passing.
NEVER = 1000


@pytest.fixture(autouse=True)
async def nothing_left_unretrieved():
    """Unwinding a park must not fill the application's log with asyncio's complaints."""
    complaints = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
    yield
    gc.collect(1)
    assert not complaints


@pytest.fixture
async def deaf_storage(dsn):
    """For a worker that hears no hint from any other storage."""
    async with await PostgresStorage.connect(dsn, listen=False) as storage:
        yield storage


@pytest.fixture
async def serve(make_worker, deaf_storage):
    """Starts a worker that parks at once, and returns a recording of its events."""
    workers, recordings = [], []

    async def start(*activities, **settings):
        workers.append(make_worker(*activities, **{"wait_grace": 0} | settings))
        recordings.append(Recording(workers[-1]))
        await workers[-1].start()
        return recordings[-1]

    yield start
    await asyncio.gather(*(worker.stop(grace=0) for worker in workers))
    assert not [event for seen in recordings for event in seen.of(events.ListenerError)]


def spy(storage, method):
    """The arguments of every call that the storage gets from now on."""
    calls, real = [], getattr(storage, method)

    @functools.wraps(real)
    def noting(*arguments, **keywords):
        calls.append(arguments)
        return real(*arguments, **keywords)

    setattr(storage, method, noting)
    return calls


async def assert_histories_fold(storage):
    assert {verdict.result async for verdict in storage.verify()} <= {"ok"}


async def rows_left(db):
    """The number of rows in each table that holds any for an activity, present or future."""
    tables = await db.fetch(
        "SELECT table_name FROM information_schema.columns "
        "WHERE table_schema = 'runnerq' AND column_name = 'activity_id'"
    )
    counts = {
        table: await db.fetchval(f"SELECT count(*) FROM runnerq.{table}")
        for table in ["activities", *(row[0] for row in tables)]
    }
    return {table: count for table, count in counts.items() if count}
