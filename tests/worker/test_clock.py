"""The database's clock decides, so a worker's may be wrong."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from runnerq import activity, events
from tests.support.watching import Recording

SHIFT_DATABASE_CLOCK = """
    CREATE OR REPLACE FUNCTION runnerq.now() RETURNS timestamptz LANGUAGE sql STABLE
    AS $$ SELECT statement_timestamp() + interval '{} hours' $$
"""


@activity(retry_delay=0.02)
async def second_time_lucky(ctx) -> int:
    await asyncio.sleep(0.05)  # long enough for heartbeats and reapers to see it running
    if ctx.attempt == 1:
        raise ValueError
    return ctx.attempt


@pytest.mark.parametrize("hours", [-1, 1])
async def test_an_hour_between_the_clocks_changes_nothing(client, db, start_worker, hours):
    await db.execute(SHIFT_DATABASE_CLOCK.format(hours))
    eager = {"heartbeat": 0.01, "reaper_interval": 0.01, "poll_interval": 3600}
    heard = Recording(*[await start_worker(second_time_lucky, **eager) for _ in range(2)])
    await client.submit(second_time_lucky, delay=timedelta(minutes=30))
    handle = await client.submit(second_time_lucky, delay=0.02)

    completed = await heard.wait(events.ActivityCompleted)
    assert (completed.activity_id, completed.attempt) == (handle.id, 2)
    assert round((completed.at - datetime.now(UTC)) / timedelta(hours=1)) == hours
    assert [0 <= event.claim_lag < 60 for event in heard.of(events.ActivityStarted)] == [True] * 2
    assert not heard.of(events.ActivityRequeued)
