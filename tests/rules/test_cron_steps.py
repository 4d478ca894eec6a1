"""A step that does not give the period it seems to warns whoever wrote it, and nobody else."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from runnerq import Activity, Cron, SyncClient, activity

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("*/120 * * * *", "every 120 minutes.*once every hour"),
        ("0-59/90 * * * *", "once every hour"),
        ("5/120,30 * * * *", "once every hour"),
        ("*/90 * * * * *", "every 90 seconds.*once every minute"),
        ("0 */36 * * *", "once every day"),
        ("0 9-17/12 * * *", "once every day"),
        ("0 0 */45 * *", "every 45 days.*once every month"),
        ("0 0 L/2 * *", "once every month"),
        ("0 0 1 */18 *", "once every year"),
        ("0 0 * * MON/14", "once every week"),
        ("*/45 * * * *", "0,45, which are from 15 to 45 minutes apart"),
        ("30/15 * * * *", "from 15 to 45 minutes"),
        ("0 0-23/5 * * *", "from 4 to 5 hours"),
        ("0 0 */10 * *", "1,11,21,31, which are from 1 to 10 days"),
        ("0 0 */30 * *", "from 1 to 30 days"),
        ("0 0 1 */5 *", "from 2 to 5 months"),
        ("0 0 * * */2", "from 1 to 2 days"),
        ("* */2 * * *", "every minute of those hours"),
    ],
)
def test_a_misleading_step_warns_with_its_real_period(expression, truth):
    with pytest.warns(UserWarning, match=truth) as caught:
        Cron(expression)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "expression",
    [
        *("*/15 * * * *", "*/60 * * * *", "5/15 * * * *", "*/10 * * * * *", "0,45 * * * *"),
        *("0 */24 * * *", "0 9-17/2 * * mon-fri/2", "0 0 */1 */3 *", "0 0 1 */12 *", "@daily"),
        *("0 0 * * */7", "0-59 */2 * * *", "0 0 L * 1#2"),
    ],
)
def test_a_step_that_means_what_it_says_is_silent(expression):
    assert Cron(expression).expression == expression


def test_the_ticks_are_those_of_any_cron():
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    with pytest.warns(UserWarning, match="once every hour"):
        cron = Cron("*/120 * * * *")
    assert cron.next_after(noon) == noon + timedelta(hours=1)


async def test_setting_warns_at_the_callers_line(client, dsn):
    def set_from_sync_code():
        with SyncClient(dsn) as blocking:
            blocking.schedules.set("b", Activity("t"), cron="*/120 * * * *")

    with pytest.warns(UserWarning, match="once every hour") as first:
        await client.schedules.set("a", Activity("t"), cron="*/120 * * * *")
    with pytest.warns(UserWarning, match="once every hour") as second:
        await asyncio.to_thread(set_from_sync_code)
    assert [warning.filename for warning in (*first, *second)] == [__file__] * 2
    assert second[0].lineno == set_from_sync_code.__code__.co_firstlineno + 2


async def test_a_stored_schedule_is_resumed_and_fired_in_silence(client, start_worker):
    fired = asyncio.Event()

    @activity
    async def tick(ctx):
        fired.set()

    with pytest.warns(UserWarning, match="every 120 seconds"):
        await client.schedules.set("often", tick, cron="*/120,* * * * * *")
    await client.schedules.pause("often")
    await client.schedules.resume("often")
    await start_worker(tick)
    await asyncio.wait_for(fired.wait(), 30)
