"""The numbered migrations, and the check that a database has had exactly these."""

import asyncio
import time
from importlib.resources import files

import asyncpg

from runnerq.errors import ConfigurationError, SchemaError, StorageBusyError
from runnerq.postgres.link.address import CONNECT_TIMEOUT, DRIVER_ERRORS, Address, Connection
from runnerq.postgres.link.database import Database
from runnerq.postgres.link.statements import SQL
from runnerq.runtime.tasks import pauses

OLDEST_SERVER = 140_000
# How long a migration keeps trying for the tables that other transactions are using.
LOCK_PATIENCE = 60.0


def migrations() -> list[str]:
    """The text of each migration. Its version is its position, from 1."""
    folder = files("runnerq.postgres") / "migrations"
    scripts = sorted(folder.iterdir(), key=lambda file: file.name)
    return [file.read_text("utf-8") for file in scripts if file.name.endswith(".sql")]


def migration_script(after: int = 0) -> str:
    """What `migrate` runs on a database at version `after`, for running in one transaction."""
    parts = [SQL["create_schema"]] if after == 0 else []
    for version, script in enumerate(migrations()[after:], after + 1):
        parts += [script.strip(), SQL["record_migration"].replace("$1", str(version))]
    return "\n\n".join(parts) + "\n"


async def migrate(address: Address) -> int:
    """Apply what is missing, all or nothing. Returns how many migrations that was."""
    give_up_at = time.monotonic() + LOCK_PATIENCE
    waits = pauses()
    while True:
        try:
            return await _try_migrating(address)
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            if time.monotonic() >= give_up_at:
                raise StorageBusyError(
                    f"nothing was migrated, because a transaction at {address.name} keeps using "
                    "RunnerQ's tables: find it in pg_stat_activity, end it, and migrate again"
                ) from None
        except DRIVER_ERRORS as error:
            raise address.explain(error) from None
        await asyncio.sleep(next(waits))


async def _try_migrating(address: Address) -> int:
    connection = await address.connect()
    try:
        settings = await connection.fetchrow(SQL["server_settings"], timeout=CONNECT_TIMEOUT)
        _check_server(address, settings)
        await connection.execute(SQL["begin_migration"])
        found, known = await _version(connection), len(migrations())
        if found > known:
            raise _newer(address, found, known)
        if found < known:
            await connection.execute(migration_script(found))
        await connection.execute(SQL["end_migration"])
        return known - found
    finally:
        connection.terminate()  # which rolls back, without waiting for the network


async def check(database: Database) -> None:
    address = database.address
    (settings,) = await database.fetch("server_settings")
    _check_server(address, settings)
    if settings["isolation"] != "read committed":
        raise ConfigurationError(
            f"RunnerQ needs READ COMMITTED, but {address.name} uses {settings['isolation']}: "
            "ALTER ROLE ... SET default_transaction_isolation = 'read committed'"
        )
    has_schema = (await database.fetch("has_schema"))[0][0]
    found = (await database.fetch("schema_version"))[0][0] if has_schema else 0
    known = len(migrations())
    if found > known:
        raise _newer(address, found, known)
    if found < known:
        problem = f"is at version {found}, older than {known}" if found else "is missing"
        raise SchemaError(
            f"RunnerQ's schema at {address.name} {problem}: "
            "run `runnerq migrate`, or `await PostgresStorage.migrate(dsn)`"
        )


async def _version(connection: Connection) -> int:
    if not await connection.fetchval(SQL["has_schema"]):
        return 0
    return int(await connection.fetchval(SQL["schema_version"]))


def _check_server(address: Address, settings: asyncpg.Record | None) -> None:
    assert settings is not None
    if settings["version"] < OLDEST_SERVER:
        raise ConfigurationError(f"RunnerQ needs PostgreSQL 14 or later: upgrade {address.name}")
    if settings["encoding"] != "UTF8":
        raise ConfigurationError(
            f"{address.name} has the encoding {settings['encoding']}, which cannot hold all text: "
            "use a database with ENCODING 'UTF8'"
        )


def _newer(address: Address, found: int, known: int) -> SchemaError:
    return SchemaError(
        f"RunnerQ's schema at {address.name} is at version {found}, newer than the {known} that "
        "this library knows: upgrade runnerq"
    )
