import asyncio
import os
import sys

import pytest

from tests.examples.loading import EXAMPLES


async def output_of(name, dsn):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, EXAMPLES / f"{name}.py"),
        env=os.environ | {"RUNNERQ_DSN": dsn, "RUNNERQ_PLUGINS": ""},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(), 90)
    finally:
        if process.returncode is None:
            process.kill()
    assert (process.returncode, errors.decode()) == (0, "")
    return output.decode()


@pytest.mark.parametrize(
    ("name", "said_once"),
    [
        ("crash_and_resume", ["charges", "was killed", "ships", "parcel-42, on attempt 2"]),
        ("approval", ["asking", "parked", "paying 250", "done: approved by finance"]),
        ("webhook", ["accepted", "crediting 30", "done: 30"]),
    ],
)
async def test_an_example_runs_on_the_given_database(dsn, db, name, said_once):
    output = await output_of(name, dsn)
    assert [output.count(words) for words in said_once] == [1] * len(said_once), output
    assert await db.fetchval("SELECT array_agg(status) FROM runnerq.activities") == ["completed"]


async def test_an_example_starts_a_database_if_none_is_given():
    assert await output_of("fan_out", "") == "page 7 fails once\ndone: 1000 words on 200 pages\n"


async def test_the_saga_tells_three_stories(dsn):
    assert (await output_of("checkout_saga", dsn)).splitlines() == [
        "an order that goes well",
        "  reserved the teapot",
        "  charged 2500",
        "  shipped to Lisbon",
        "  sent a receipt for the teapot",
        "done: shipped",
        "an order that a manager refuses",
        "  reserved the piano",
        "  charged 900000",
        "  undone: charged 900000",
        "  undone: reserved the piano",
        "done: not approved",
        "an order that fails late",
        "  reserved the kettle",
        "  charged 4000",
        "  undone: charged 4000",
        "  undone: reserved the kettle",
        "failed: step 'ship' failed: NonRetryableError: no carrier goes to Atlantis",
    ]
