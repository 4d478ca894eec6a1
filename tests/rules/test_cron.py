import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from runnerq.errors import ConfigurationError
from runnerq.rules.cron import Cron

pytestmark = pytest.mark.filterwarnings("ignore:In the cron expression")

MINUTE = timedelta(minutes=1)
NEW_YORK, LORD_HOWE = "America/New_York", "Australia/Lord_Howe"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ticks(cron, moment, count):
    return [moment := cron.next_after(moment) for _ in range(count)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("* * * * *", ["2026-01-01 00:01", "2026-01-01 00:02"]),
        ("*/20 * * * * *", ["2026-01-01 00:00:20", "2026-01-01 00:00:40"]),
        (" 30\t9  * Feb mOn \r\n", ["2026-02-02 09:30", "2026-02-09 09:30"]),
        ("0 0 * * 0", ["2026-01-04", "2026-01-11"]),
        ("0 0 * * 7", ["2026-01-04", "2026-01-11"]),
        ("0 0 * * SAT-SUN", ["2026-01-03", "2026-01-04", "2026-01-10"]),
        ("0 0 * * sun-sun", ["2026-01-04", "2026-01-11"]),
        ("0 0 13 * fri", ["2026-01-02", "2026-01-09", "2026-01-13"]),
        ("0 0 */2 * fri", ["2026-01-09", "2026-01-23"]),
        ("0 0 13 * */5", ["2026-02-13", "2026-03-13", "2026-09-13"]),
        ("0 0 30 2 mon", ["2026-02-02"]),
        ("0 0 29 2 */7", ["2032-02-29", "2060-02-29", "2088-02-29", "2128-02-29"]),
        ("@yearly", ["2027-01-01"]),
        ("@annually", ["2027-01-01"]),
        ("@monthly", ["2026-02-01"]),
        ("@weekly", ["2026-01-04"]),
        (" @Daily\n", ["2026-01-02"]),
        ("@midnight", ["2026-01-02"]),
        ("@hourly", ["2026-01-01 01:00"]),
    ],
)
def test_expressions(expression, expected):
    assert ticks(Cron(expression), utc("2026-01-01"), len(expected)) == list(map(utc, expected))


@pytest.mark.parametrize(
    ("zone", "expression", "day", "expected"),
    [
        # 02:00 becomes 03:00.
        (NEW_YORK, "30 2 * * *", "2026-03-08", "08 03:00-0400, 09 02:30-0400"),
        (NEW_YORK, "*/15 2 * * *", "2026-03-08", "08 03:00-0400, 09 02:00-0400"),
        (NEW_YORK, "* * 2 * * *", "2026-03-08", "08 03:00-0400, 09 02:00-0400"),
        (NEW_YORK, "0 2,3 * * *", "2026-03-08", "08 03:00-0400, 09 02:00-0400"),
        (NEW_YORK, "30 * * * *", "2026-03-08", "08 00:30-0500, 08 01:30-0500, 08 03:30-0400"),
        # 02:00 becomes 01:00.
        (NEW_YORK, "*/30 1 * * *", "2026-11-01", "01 01:00-0400, 01 01:30-0400, 02 01:00-0500"),
        (NEW_YORK, "@hourly", "2026-11-01", "01 01:00-0400, 01 01:00-0500, 01 02:00-0500"),
        # 02:00 becomes 02:30.
        (LORD_HOWE, "15 2 * * *", "2026-10-04", "04 02:30+1100, 05 02:15+1100"),
        (LORD_HOWE, "45 * * * *", "2026-10-04", "04 00:45+1030, 04 01:45+1030, 04 02:45+1100"),
        # 02:00 becomes 01:30.
        (LORD_HOWE, "45 1 * * *", "2026-04-05", "05 01:45+1100, 06 01:45+1030"),
        (LORD_HOWE, "45 * * * *", "2026-04-05", "05 00:45+1100, 05 01:45+1100, 05 01:45+1030"),
        # Midnight is skipped, and then a whole day.
        ("America/Santiago", "@daily", "2024-09-07", "08 01:00-0300, 09 00:00-0300"),
        ("Pacific/Apia", "0 9 * * *", "2011-12-29", "29 09:00-1000, 31 00:00+1400, 31 09:00+1400"),
    ],
)
def test_clock_changes(zone, expression, day, expected):
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone))
    found = ticks(Cron(expression, zone), midnight, expected.count(",") + 1)
    assert ", ".join(f"{tick.astimezone(ZoneInfo(zone)):%d %H:%M%z}" for tick in found) == expected


def test_a_moment_in_the_second_pass_never_gives_a_past_tick():
    second_pass = datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=ZoneInfo(NEW_YORK))
    assert Cron("30 1 * * *", NEW_YORK).next_after(second_pass) == utc("2026-11-02 06:30")


def test_the_answer_is_strictly_later_and_in_utc():
    cron, noon = Cron("0 12 * * *"), utc("2026-01-01 12:00")
    assert cron.next_after(noon - timedelta(microseconds=1)) == noon
    assert cron.next_after(noon) == noon + timedelta(days=1)
    assert cron.next_after(noon.astimezone(ZoneInfo(LORD_HOWE))).tzinfo is UTC


def test_it_is_a_value():
    cron = Cron("@daily", " europe/PARIS ")
    assert (cron.expression, cron.timezone) == ("@daily", "Europe/Paris")
    assert {cron} == {Cron("@daily", timezone="Europe/Paris")}
    assert Cron("@daily").timezone == "UTC"


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "number of fields"),
        ("* * * *", "number of fields"),
        ("* * * * * * *", "number of fields"),
        ("@reboot", "one of @yearly"),
        ("60 * * * *", "bad minute"),
        ("*/0 * * * *", "bad minute"),
        ("0 5-1 * * *", "bad hour"),
        ("0 0 * * 8", "bad day-of-week"),
        ("0 0 30 2 *", "bad day-of-month"),
        ("0 0 */31 * mon#2", "never fires"),
        (None, "is a string"),
    ],
)
def test_unusable_expressions_are_refused(expression, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Cron(expression)


def test_an_expression_that_only_matches_skipped_times_is_refused():
    with pytest.raises(ConfigurationError, match="never fires in Atlantic/Azores"):
        Cron("0 */24 * mar 0L", "Atlantic/Azores")


@pytest.mark.parametrize("zone", ["Mars/Olympus", "Europe", "", "../UTC", None])
def test_unknown_zones_are_refused(zone):
    with pytest.raises(ConfigurationError, match="IANA name"):
        Cron("@daily", zone)


def test_a_naive_moment_is_refused():
    with pytest.raises(ConfigurationError, match="with a time zone"):
        Cron("@daily").next_after(datetime.fromisoformat("2026-01-01"))


def random_field(rng, values, likely):
    """A field's text and the values that it stands for."""
    step = rng.choice([2, 3, 7])
    picks = sorted({rng.choice(likely), rng.choice(likely), rng.choice(values)})
    return rng.choice(
        [
            ("*", set(values)),
            (f"*/{step}", set(values[::step])),
            (",".join(map(str, picks)), set(picks)),
            (f"{picks[0]}-{picks[-1]}", set(range(picks[0], picks[-1] + 1))),
        ]
    )


def watch_the_clock(clock, minute, hour, day, weekday):
    """The oracle: look at the clock every minute, and apply the rules as they are worded."""

    def matches(reading):
        days = [reading.day in day[1], reading.isoweekday() % 7 in weekday[1]]
        combine = all if "*" in (day[0][0], weekday[0][0]) else any
        return reading.minute in minute[1] and reading.hour in hour[1] and combine(days)

    latest = clock[0][1]
    for moment, reading in clock[1:]:
        newly_passed = [latest + n * MINUTE for n in range(1, (reading - latest) // MINUTE + 1)]
        latest = max(latest, reading)
        if any(map(matches, [reading] if hour[0].startswith("*") else newly_passed)):
            yield moment


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        (NEW_YORK, "2026-03-08"),
        (NEW_YORK, "2026-11-01"),
        ("Europe/Dublin", "2026-03-29"),
        ("Europe/Dublin", "2026-10-25"),
        (LORD_HOWE, "2026-04-05"),
        (LORD_HOWE, "2026-10-04"),
        ("America/Santiago", "2024-04-07"),
        ("America/Santiago", "2024-09-08"),
        ("Antarctica/Troll", "2026-03-29"),
        ("Antarctica/Troll", "2026-10-25"),
        ("Pacific/Chatham", "2026-04-05"),
        ("Pacific/Chatham", "2026-09-27"),
        ("Pacific/Apia", "2011-12-30"),
    ],
)
def test_agreement_with_watching_the_clock(zone, day):
    rng = random.Random(zone + day)
    moments = [utc(day) + n * MINUTE for n in range(-24 * 60, 36 * 60)]
    clock = [(m, m.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for m in moments]
    (change,) = [m for (_, before), (m, after) in pairwise(clock) if after - before != MINUTE]
    date = utc(day)

    compared = 0
    for _ in range(15):
        minute = random_field(rng, range(60), [0, 15, 30, 45])
        hour = random_field(rng, range(24), [23, 0, 1, 2, 3])
        day_of_month = random_field(rng, range(1, 32), [date.day])
        weekday = random_field(rng, range(7), [date.isoweekday() % 7])
        cron = Cron(f"{minute[0]} {hour[0]} {day_of_month[0]} * {weekday[0]}", zone)
        expected = list(watch_the_clock(clock, minute, hour, day_of_month, weekday))

        near = [change + timedelta(seconds=rng.uniform(-9000, 9000)) for _ in range(20)]
        for moment in [moments[0], change, *near, *rng.sample(expected, min(20, len(expected)))]:
            index = bisect_right(expected, moment)
            if index < len(expected):
                assert cron.next_after(moment) == expected[index], (cron, moment)
                compared += 1
            else:
                assert cron.next_after(moment) > moments[-1], (cron, moment)
    assert compared > 100
