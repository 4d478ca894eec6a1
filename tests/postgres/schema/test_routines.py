"""Editing functions/ is all that it takes to change a routine, and no older library undoes it."""

import asyncio

import asyncpg
import pytest

from runnerq import SchemaError
from runnerq.postgres import PostgresStorage
from runnerq.postgres.schema import bundle, migrating, scripts
from tests.support.dumps import restore
from tests.support.schemas import CURRENT, connected, later, schema_of
from tests.support.watching import eventually

# It comes before what it calls, and SQL bodies are checked when they are created.
CALLER = (
    "CREATE OR REPLACE FUNCTION runnerq.caller() RETURNS text LANGUAGE sql AS $$ SELECT {} $$;\n"
)
SAMPLE = (
    "CREATE OR REPLACE FUNCTION runnerq.sample({}) RETURNS {} LANGUAGE sql AS $$ SELECT {} $$;\n"
)
PIN = "CALL runnerq.pin_plans('runnerq.sample');\n"
CALLING = CALLER.format("runnerq.sample(1)::text")
ORIGINAL = PIN + CALLING + SAMPLE.format("a int", "int", 1)
EDITS = {
    "body": PIN + CALLING + SAMPLE.format("a int", "int", 2),
    "unpinned": CALLING + SAMPLE.format("a int", "int", 1),
    "result": PIN + CALLING + SAMPLE.format("a int", "text", "'x'"),
    "parameter's name": PIN + CALLING + SAMPLE.format("b int", "int", 1),
    "parameter's type": PIN + CALLING + SAMPLE.format("a bigint", "int", 1),
    "optional parameter": PIN + CALLING + SAMPLE.format("a int, b int = 0", "int", 1),
    "required parameter": PIN + SAMPLE.format("a int, b int", "int", 1),
    "procedure": "CREATE OR REPLACE PROCEDURE runnerq.sample(a int) LANGUAGE sql AS 'SELECT';\n",
    "removed": "",
}
WAITING_CALLER = """
CREATE OR REPLACE FUNCTION runnerq.caller() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1);
    PERFORM FROM runnerq.repeats;  -- locking a table is when a session learns of changes
    RETURN runnerq.sample({});
END $$;
"""


def with_routines(text, *migrations, library=CURRENT.library):
    return later(*migrations, library=library, functions=text + CURRENT.functions)


def answering(answer, library, *migrations):
    return with_routines(CALLER.format(f"'{answer}'"), *migrations, library=library)


async def connects(dsn):
    await (await PostgresStorage.connect(dsn)).close()


@pytest.mark.parametrize("edit", EDITS)
async def test_an_edited_routine_ends_as_in_a_fresh_database(edit, dsn, become, fresh_schema):
    become(with_routines(ORIGINAL))
    await PostgresStorage.migrate(dsn)
    become(with_routines(EDITS[edit]))
    with pytest.raises(SchemaError, match=r"older routines.*runnerq migrate"):
        await connects(dsn)
    assert await migrating.migrate(dsn) == migrating.Outcome(CURRENT.version, 0, changed=True)
    assert await schema_of(dsn) == await fresh_schema()
    assert not (await migrating.migrate(dsn)).changed
    await connects(dsn)


@pytest.mark.parametrize(
    "edited",
    [
        CALLER.format("'new'"),
        WAITING_CALLER.format("1, 2") + SAMPLE.format("a int, b int", "int", 1),
        WAITING_CALLER.format("1, 2") + SAMPLE.format("a int, b int = 0", "int", 1),
        WAITING_CALLER.format("1") + SAMPLE.format("b int", "bigint", 1),
    ],
    ids=["removed", "required parameter", "optional parameter", "result"],
)
async def test_a_call_that_is_under_way_still_finds_what_it_calls(edited, dsn, db, become):
    become(with_routines(WAITING_CALLER.format("1") + SAMPLE.format("a int", "int", 1)))
    await PostgresStorage.migrate(dsn)
    become(library := with_routines(edited))
    async with connected(dsn) as worker:
        assert await worker.fetchval("SELECT runnerq.caller()") == "1"
        await db.execute("SELECT pg_advisory_lock(1)")
        call = asyncio.create_task(worker.fetchval("SELECT runnerq.caller()"))
        await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        upgrade = asyncio.create_task(PostgresStorage.migrate(dsn))
        installed = "SELECT digest = $1 FROM runnerq.installation"
        await eventually(lambda: db.fetchval(installed, library.digest))
        await asyncio.wait([upgrade], timeout=0.3)  # its chance to drop too early
        await db.execute("SELECT pg_advisory_unlock(1)")
        assert await call == "1"
        await upgrade


async def test_a_users_own_routine_stays(dsn, db, become):
    await db.execute("CREATE FUNCTION runnerq.mine() RETURNS int LANGUAGE sql AS 'SELECT 7'")
    become(with_routines(ORIGINAL))
    await PostgresStorage.migrate(dsn)
    assert await db.fetchval("SELECT runnerq.mine()") == 7


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (ORIGINAL + SAMPLE.format("a text", "int", 1), "more than once: sample"),
        ("CREATE TYPE runnerq.pair AS (a int);\n", "holds only CREATE OR REPLACE.*runnerq.pair"),
        (CALLING, r"runnerq.sample\(integer\) does not exist"),
    ],
)
async def test_a_faulty_set_is_named_and_changes_nothing(text, complaint, dsn, become):
    become(with_routines(text))
    with pytest.raises((ValueError, SchemaError), match=complaint):
        await PostgresStorage.migrate(dsn)
    become(CURRENT)
    await connects(dsn)


@pytest.mark.parametrize(
    "newer",
    [answering("newer", "9.10.0"), answering("newer", "9.9.0", "CREATE TABLE runnerq.added ();")],
    ids=["only routines", "same version"],
)
async def test_an_older_library_connects_and_changes_nothing(newer, dsn, db, become):
    older = answering("older", "9.9.0")
    for library in (older, newer):
        become(library)
        await PostgresStorage.migrate(dsn)
    become(older)
    assert await migrating.migrate(dsn) == migrating.Outcome(newer.version, 0, changed=False)
    await connects(dsn)
    with pytest.raises(asyncpg.RaiseError, match="a newer RunnerQ has migrated"):
        await db.execute(scripts.whole(older, older.version))
    assert await db.fetchval("SELECT runnerq.caller()") == "newer"


async def test_a_release_that_changes_nothing_needs_no_migrate_but_is_recorded(dsn, db, become):
    become(answering("kept", "9.0.0"))
    await PostgresStorage.migrate(dsn)
    become(answering("kept", "9.0.2"))
    await connects(dsn)
    await PostgresStorage.migrate(dsn)
    become(answering("withdrawn", "9.0.1"))
    await PostgresStorage.migrate(dsn)
    assert await db.fetchval("SELECT runnerq.caller()") == "kept"


async def test_a_migration_states_the_oldest_library(dsn, become):
    become(later("-- oldest library: 9.1.0", "-- Says nothing.", library="9.2.0"))
    await PostgresStorage.migrate(dsn)
    become(later(library="9.1.0.dev0"))
    await connects(dsn)
    become(later(library="9.0.5"))
    for opener in (connects, PostgresStorage.migrate):
        with pytest.raises(SchemaError, match=r"newer.*upgrade runnerq to 9\.1\.0 or later"):
            await opener(dsn)


async def test_a_library_says_to_migrate_the_database_of_an_earlier_one(released_dsn):
    with pytest.raises(SchemaError, match=r"version 14, older.*runnerq migrate"):
        await connects(released_dsn)


async def test_the_printed_script_gives_the_same_database(
    empty_dsn, released_dsn, become, fresh_schema
):
    indexing = """
CREATE INDEX CONCURRENTLY steps_added ON runnerq.steps (at)  -- it's a comment; no more
    WHERE kind = ';';
DROP INDEX CONCURRENTLY runnerq.activities_by_parent;
"""
    functions = CURRENT.functions.replace("runnerq.to_retry(", "runnerq.renamed(")
    become(library := later(indexing, functions=functions))
    expected = await fresh_schema()
    for dsn, after in ((empty_dsn, 0), (released_dsn, 14)):
        restore(scripts.whole(library, after), dsn)
        assert await schema_of(dsn) == expected
        assert not (await migrating.migrate(dsn)).changed


def test_versions_are_ordered_as_pip_orders_them():
    versions = ["0.2.0.dev0", "0.2.0.dev1", "0.2.0a1", "0.2.0rc1", "0.2.0", "0.2.1", "0.10.0"]
    assert list(map(bundle.ordinal, versions)) == sorted(set(map(bundle.ordinal, versions)))


def test_later_migrations_hold_no_routines():
    for version, migration in enumerate(CURRENT.migrations[14:], 15):
        for kind in ("FUNCTION", "PROCEDURE"):
            assert f" {kind} runnerq." not in migration.text, f"{version}: move it to functions/"
