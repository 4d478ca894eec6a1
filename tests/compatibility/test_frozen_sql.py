"""What 0.1.0 calls or decodes strictly is the same in today's schema as in its own."""

import re

import asyncpg
import pytest

from tests.support.old_release import old_release
from tests.support.schemas import connected, load_release

ENTRY_POINTS = """
    after audit_page checkpoint cluster_id command configure_limit delete_tree drop_subscription
    exchange fire_schedule heartbeat inputs_of journal lag next_batch now page reap repair
    restored_pos seconds_until spawn standings stats submit sweep tail trend try_waits
"""
SIGNATURES = """
SELECT pg_get_function_arguments(oid), pg_get_function_result(oid) FROM pg_proc
WHERE pronamespace = 'runnerq'::regnamespace AND proname = $1
"""
ATTRIBUTES = """
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
COLUMNS = """
SELECT table_name, column_name, udt_name,
       is_nullable = 'YES' OR column_default IS NOT NULL OR is_identity = 'YES' AS optional
FROM information_schema.columns WHERE table_schema = 'runnerq'
"""
# Scripts, and what is for the test kit or for migrating, cannot be prepared.
NOT_PREPARED = {"schema.sql", "testing.sql", "transactions.sql"}


@pytest.fixture
async def released(empty_dsn):
    await load_release("0.1.0", empty_dsn)
    async with connected(empty_dsn) as db:
        yield db


async def test_its_entry_points_keep_their_signatures(released, db):
    for name in ENTRY_POINTS.split():
        (signature,) = await released.fetch(SIGNATURES, name)
        assert await db.fetch(SIGNATURES, name) == [signature], (
            f"0.1.0 calls runnerq.{name}: give the new signature a new name, and wrap it in this"
        )


@pytest.mark.parametrize("name", ["runnerq.write", "runnerq.reply", "runnerq.activity_records"])
async def test_the_rows_that_it_builds_and_unpacks_keep_their_shape(released, db, name):
    assert await db.fetch(ATTRIBUTES, name) == await released.fetch(ATTRIBUTES, name), (
        f"0.1.0 fails on any change to {name}, even an addition: use JSON, or a new type or view"
    )


async def test_its_tables_keep_their_columns_and_gain_only_optional_ones(released, db):
    before, now = [
        {(table, column, kind): optional for table, column, kind, optional in rows}
        for rows in (await released.fetch(COLUMNS), await db.fetch(COLUMNS))
    ]
    assert not before.keys() - now.keys(), "0.1.0 uses these columns"
    tables = {table for table, *_ in before}
    demanded = [key for key in now if key[0] in tables and not now[key] and before.get(key, True)]
    assert not demanded, "0.1.0 writes no value to these: allow NULL, or give a default"


async def described(db, statement):
    try:
        prepared = await db.prepare(statement)
    except asyncpg.PostgresError as error:
        return str(error)
    parameters = [kind.name for kind in prepared.get_parameters()]
    return parameters, [(column.name, column.type.name) for column in prepared.get_attributes()]


async def test_each_of_its_statements_takes_and_returns_the_same(released, db):
    folder = old_release("0.1.0").folder / "runnerq/postgres/sql"
    text = "".join(f.read_text("utf-8") for f in folder.iterdir() if f.name not in NOT_PREPARED)
    _, *parts = re.split(r"^-- name: (\w+)$", text, flags=re.MULTILINE)
    assert set(re.findall(r"runnerq\.(\w+)\(", text)) <= set(ENTRY_POINTS.split())
    for name, statement in zip(parts[::2], parts[1::2], strict=True):
        expected = await described(released, statement)
        assert not isinstance(expected, str), f"{name}: {expected}"
        assert await described(db, statement) == expected, f"0.1.0 sends this:{statement}"
