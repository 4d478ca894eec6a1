"""Schedules: each tick fires once, whatever the workers and the clocks do."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from runnerq import ConfigurationError, ScheduleRecord, SerializationError, activity
from runnerq.events import ActivityCompleted, WorkerError
from runnerq.rules.ticks import MAX_CATCH_UP, due_ticks
from runnerq.worker.upkeep import schedules as upkeep
from tests.support.processes import worker_processes
from tests.support.watching import eventually

SECOND, MINUTE, HOUR = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1)
NOON = datetime(2090, 1, 2, 12, tzinfo=UTC)
NEW_YORK = ZoneInfo("America/New_York")


@activity(idempotency_key=lambda text: text, delay=3600)
async def report(ctx, text: str) -> str:
    return text.upper()


@pytest.fixture
async def env(runnerq_env):
    """Just after NOON, with a worker that only a hint or a tick can wake."""
    await runnerq_env.skip_time(NOON)
    runnerq_env.worker(report, poll_interval=3600)
    return runnerq_env


async def fired(storage, name="report"):
    records = await storage.list(limit=10_000)
    return sorted(
        datetime.fromisoformat(record.metadata["scheduled_at"])
        for record in records
        if record.metadata["schedule"] == name
    )


async def fired_by(env, moment):
    await env.skip_time(moment)
    await env.run_until_idle()
    return await fired(env.storage)


async def test_a_tick_submits_the_activity_with_its_input_and_options(env):
    schedule = await env.client.schedules.set(
        "report", report, "é", cron="@hourly", priority="high", metadata={"team": "é"}
    )
    assert (schedule.next_at, schedule.last_fired_at) == (NOON + HOUR, None)
    assert await fired_by(env, 59 * MINUTE) == []
    assert await fired_by(env, MINUTE) == [NOON + HOUR]
    assert await fired_by(env, HOUR) == [NOON + HOUR, NOON + 2 * HOUR]  # despite its key and delay

    latest, _ = await env.storage.list(status="completed")
    assert (latest.priority, latest.metadata["team"]) == ("high", "é")
    assert await env.client.handle(report, latest.id).result() == "É"
    (schedule,) = await env.client.schedules.list()
    assert (schedule.last_fired_at, schedule.next_at) == (NOON + 2 * HOUR, NOON + 3 * HOUR)


async def test_each_second_fires_once_while_workers_are_killed(client, storage, dsn):
    async def fired_more_than(count):
        return len(await fired(storage)) > count

    async with worker_processes(3, dsn, __name__, lease=1, heartbeat=0.2) as workers:
        await client.schedules.set("report", report, "x", cron="* * * * * *", catch_up="all")
        for count, victim in enumerate(workers[1:]):
            await eventually(lambda count=count: fired_more_than(count))
            victim.kill()
        await eventually(lambda: fired_more_than(2))
        await client.schedules.pause("report")
        for record in await storage.list():
            assert await client.handle(report, record.id).result(timeout=30) == "X"
    ticks = await fired(storage)
    assert ticks == [ticks[0] + n * SECOND for n in range(len(ticks))]


async def test_the_submit_and_the_advance_are_one_transaction(env, db):
    await env.client.schedules.set("report", report, "x", cron="@hourly")
    await db.execute("ALTER TABLE runnerq.inputs ADD CONSTRAINT out_of_order CHECK (false)")
    await env.skip_time(HOUR)
    await env.wait_for(WorkerError, operation="schedules")
    assert (await env.client.schedules.list())[0].next_at == NOON + HOUR
    await db.execute("ALTER TABLE runnerq.inputs DROP CONSTRAINT out_of_order")
    assert await fired_by(env, 0) == [NOON + HOUR]


async def test_catching_up_after_downtime(env):
    for policy in ("one", "skip", "all"):
        await env.client.schedules.set(policy, report, "x", cron="@hourly", catch_up=policy)
    await env.skip_time(3.5 * HOUR)
    await env.run_until_idle()
    assert await fired(env.storage, "one") == [NOON + 3 * HOUR]
    assert await fired(env.storage, "skip") == []
    assert await fired(env.storage, "all") == [NOON + n * HOUR for n in (1, 2, 3)]
    assert {each.next_at for each in await env.client.schedules.list()} == {NOON + 4 * HOUR}


async def test_a_catch_up_with_a_large_input_takes_several_writes(env, db, monkeypatch):
    monkeypatch.setattr(upkeep, "MAX_BATCH_BYTES", 150)
    await env.client.schedules.set("report", report, "x" * 100, cron="@hourly", catch_up="all")
    assert await fired_by(env, 5 * HOUR) == [NOON + n * HOUR for n in range(1, 6)]
    assert await db.fetchval("SELECT count(DISTINCT write_id) FROM runnerq.events WHERE seq=1") == 3


def schedule(cron, catch_up):
    return ScheduleRecord(
        name="s", activity_type="a", cron=cron, timezone="UTC", catch_up=catch_up, next_at=NOON
    )


@pytest.mark.parametrize(
    ("cron", "catch_up", "late", "expected"),
    [
        ("* * * * * *", "skip", 1.5, [0, 1]),
        ("* * * * * *", "skip", 5, []),
        ("* * * * * *", "one", 5.5, [5]),
        ("* * * * * *", "one", 10**9, [10**9]),
        ("* * * * * *", "all", 10**9, range(10**9 - MAX_CATCH_UP + 1, 10**9 + 1)),
        ("@hourly", "skip", 59, [0]),
        ("@hourly", "skip", 61, []),
        ("@hourly", "one", 3599, [0]),
    ],
)
def test_which_ticks_count_as_missed(cron, catch_up, late, expected):
    ticks, next_at = due_ticks(schedule(cron, catch_up), NOON + late * SECOND)
    assert ticks == [NOON + n * SECOND for n in expected]
    assert next_at > NOON + late * SECOND


def test_a_tick_that_has_fired_does_not_fire_under_a_new_expression():
    set_back = replace(schedule("@hourly", "one"), last_fired_at=NOON)
    assert due_ticks(set_back, NOON + SECOND) == ([], NOON + HOUR)


@pytest.mark.parametrize(
    ("day", "cron", "expected"),
    [
        ((2090, 3, 12), "30 2 * * *", ["03:00 EDT"]),
        ((2090, 3, 12), "30 * * * *", ["00:30 EST", "01:30 EST", "03:30 EDT"]),
        ((2090, 11, 5), "30 1 * * *", ["01:30 EDT"]),
        ((2090, 11, 5), "30 * * * *", ["00:30 EDT", "01:30 EDT", "01:30 EST"]),
    ],
)
async def test_clock_changes(env, day, cron, expected):
    await env.skip_time(datetime(*day, tzinfo=NEW_YORK))
    await env.client.schedules.set("report", report, "x", cron=cron, timezone="America/New_York")
    for _ in range(3):
        ticks = await fired_by(env, HOUR)
    assert [f"{tick.astimezone(NEW_YORK):%H:%M %Z}" for tick in ticks] == expected


async def test_setting_it_again_keeps_a_due_tick_unless_the_times_change(env):
    schedules = env.client.schedules
    await schedules.set("report", report, "old", cron="@hourly")
    await env.skip_time(1.5 * HOUR)
    assert (await schedules.set("report", report, "new", cron="@hourly")).next_at == NOON + HOUR
    done = await env.wait_for(ActivityCompleted)
    assert await env.client.handle(report, done.activity_id).result() == "NEW"
    assert (await schedules.set("report", report, "x", cron="@daily")).next_at == NOON + 12 * HOUR


async def test_pause_resume_trigger_and_delete(env):
    schedules = env.client.schedules
    await schedules.set("report", report, "x", cron="@hourly", catch_up="all")
    await schedules.pause("report")
    assert (await schedules.set("report", report, "y", cron="@hourly", catch_up="all")).paused
    assert await fired_by(env, 2.5 * HOUR) == []
    assert await (await schedules.trigger("report")).result(timeout=30) == "Y"

    await schedules.resume("report")
    triggered, *ticks = await fired_by(env, HOUR)
    assert NOON + 2.5 * HOUR <= triggered < NOON + 3 * HOUR
    assert ticks == [NOON + 3 * HOUR]

    await schedules.delete("report")
    assert len(await fired_by(env, HOUR)) == 2
    for call in (schedules.pause, schedules.resume, schedules.trigger, schedules.delete):
        with pytest.raises(ConfigurationError, match="no schedule named 'report'"):
            await call("report")


async def test_schedules_that_this_host_cannot_read_stop_no_other(env, db, monkeypatch):
    monkeypatch.setattr(upkeep, "SCHEDULES_PER_LOOK", 2)
    for name in "abc":
        await env.client.schedules.set(name, report, "x", cron="30 * * * *")
    await db.execute("UPDATE runnerq.schedules SET timezone = 'Mars/Olympus'")
    await env.client.schedules.set("report", report, "x", cron="@hourly")
    await env.skip_time(HOUR)
    await env.wait_for(ActivityCompleted)
    assert "Mars/Olympus" in str((await env.wait_for(WorkerError)).error)


async def test_a_schedule_that_makes_no_sense_is_refused(client):
    for given, problem in [
        ({"cron": "every day"}, "cannot be used"),
        ({"cron": "0 0 30 2 *"}, "0 0 30 2"),
        ({"timezone": "Mars/Olympus"}, "time zone"),
        ({"catch_up": "some"}, "one, skip, all"),
        ({"delay": 5}, "takes no delay"),
        ({"name": " "}, "blank"),
    ]:
        arguments = {"name": "s", "activity": report, "input": "x", "cron": "@daily"} | given
        with pytest.raises(ConfigurationError, match=problem):
            await client.schedules.set(**arguments)
    with pytest.raises(SerializationError):
        await client.schedules.set("s", report, object(), cron="@daily")
    assert await client.schedules.list() == []


async def test_resume_follows_an_expression_that_changes_under_it(env, monkeypatch):
    schedules, load = env.client.schedules, env.storage.load_schedules
    await schedules.set("report", report, "x", cron="0 0 1 1 *")
    await schedules.pause("report")

    async def load_and_lose_the_race(**which):
        monkeypatch.undo()
        stale = await load(**which)
        await schedules.set("report", report, "x", cron="0 0 1 7 *")
        return stale

    monkeypatch.setattr(env.storage, "load_schedules", load_and_lose_the_race)
    await schedules.resume("report")
    (resumed,) = await schedules.list()
    assert (resumed.paused, resumed.next_at.month) == (False, 7)
