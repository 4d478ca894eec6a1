"""What a database has installed, and whether this library can work with it."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

from runnerq.errors import ConfigurationError, SchemaError
from runnerq.postgres.link.database import Address, Database, Row
from runnerq.postgres.schema import bundle as bundles
from runnerq.postgres.schema.bundle import FIRST_MIGRATIONS, Bundle, ordinal

logger = logging.getLogger("runnerq")

OLDEST_SERVER = 140_000
_REMEDY = "run `runnerq migrate`, or `await PostgresStorage.migrate(dsn)`"

Fetch: TypeAlias = Callable[[str], Awaitable[list[Row]]]


@dataclass(frozen=True)
class Installed:
    """What a database's ledgers say."""

    version: int
    oldest_library: str | None = None  # None if no ledger says who may connect
    precedence: tuple[int, ...] = ()
    digest: str | None = None

    @classmethod
    async def read(cls, fetch: Fetch) -> Self:
        ledgers = {name for (name,) in await fetch("ledgers")}
        if "migrations" not in ledgers:
            return cls(0)
        if "upgrades" not in ledgers:
            return cls((await fetch("last_migration"))[0][0])
        ((first, second, oldest_library, precedence, digest),) = await fetch("installation")
        if not FIRST_MIGRATIONS <= first <= second:
            return cls(first)
        return cls(second, oldest_library or "0.1.0", tuple(precedence or ()), digest)

    def is_newer_than(self, bundle: Bundle) -> bool:
        return self.version > bundle.version or self.precedence > bundle.precedence

    def is_from(self, bundle: Bundle) -> bool:
        mine = (bundle.version, bundle.precedence, bundle.digest)
        return (self.version, self.precedence, self.digest) == mine

    def check_admits(self, bundle: Bundle, address: Address) -> None:
        """Refuse a library that a later migration has left behind."""
        oldest = self.oldest_library
        if self.version > bundle.version and (
            oldest is None or ordinal(bundle.library)[:3] < ordinal(oldest)[:3]
        ):
            raise SchemaError(
                f"RunnerQ's schema at {address.name} is at version {self.version}, newer than the "
                f"{bundle.version} that this library knows: upgrade runnerq"
                + (f" to {oldest} or later" if oldest else "")
            )


async def check(database: Database) -> None:
    """Refuse a database that this library cannot work with."""
    address, bundle = database.address, bundles.current()
    (settings,) = await database.fetch("server_settings")
    check_server(address, settings)
    if settings["isolation"] != "read committed":
        raise ConfigurationError(
            f"RunnerQ needs READ COMMITTED, but {address.name} uses {settings['isolation']}: "
            "ALTER ROLE ... SET default_transaction_isolation = 'read committed'"
        )
    installed = await Installed.read(database.fetch)
    installed.check_admits(bundle, address)
    if problem := _shortfall(installed, bundle):
        raise SchemaError(f"RunnerQ's schema at {address.name} {problem}: {_REMEDY}")

    # An index changes no result, and a process must be able to start during a build of hours.
    if bundle.indexes and not installed.is_newer_than(bundle):
        valid = await index_validity(database.fetch)
        if unbuilt := [name for name, sql in bundle.indexes.items() if sql and not valid.get(name)]:
            logger.warning(
                "RunnerQ's schema at %s lacks indexes (%s), so some work may be slow: "
                "unless a migration is still building them, run `runnerq migrate`",
                address.name,
                ", ".join(unbuilt),
            )


def _shortfall(installed: Installed, bundle: Bundle) -> str | None:
    if installed.version == 0:
        return "is missing"
    if installed.version < bundle.version:
        return f"is at version {installed.version}, older than {bundle.version}"
    if installed.digest != bundle.digest and not installed.is_newer_than(bundle):
        return f"has older routines than those of runnerq {bundle.library}"
    return None


async def index_validity(fetch: Fetch) -> dict[str, bool]:
    """For each index that exists, whether its build finished."""
    return {row[0]: row[1] for row in await fetch("index_validity")}


def check_server(address: Address, settings: Row) -> None:
    if settings["version"] < OLDEST_SERVER:
        raise ConfigurationError(f"RunnerQ needs PostgreSQL 14 or later: upgrade {address.name}")
    if settings["encoding"] != "UTF8":
        raise ConfigurationError(
            f"{address.name} has the encoding {settings['encoding']}, which cannot hold all text: "
            "use a database with ENCODING 'UTF8'"
        )
