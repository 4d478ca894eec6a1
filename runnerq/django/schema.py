"""Installing and emptying RunnerQ's schema in Django's database."""

import asyncio
import sys
from typing import Any

from django.core.management import CommandError

from runnerq.django import conf
from runnerq.errors import RunnerQError
from runnerq.postgres.link.statements import SQL
from runnerq.postgres.schema import bundle, migrating


def install(alias: str) -> migrating.Outcome:
    """On a connection of its own, since indexes are built outside any transaction."""
    chosen = conf.current()
    if alias != chosen.database:
        return migrating.Outcome()
    try:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(migrating.migrate(chosen.dsn()))
    except RunnerQError as error:
        raise CommandError(error) from None


def before_migrating(using: str, verbosity: int, stdout: Any = None, **_more: Any) -> None:
    """A release may change routines alone, so RunnerQ's own ledger says what there is to do."""
    outcome = install(using)
    if outcome.changed and verbosity:
        (stdout or sys.stdout).write(f"  RunnerQ's schema is at version {outcome.version}.\n")


def emptying(connection: Any) -> list[str]:
    """The statements that remove all work, and take back the time that tests have skipped."""
    if connection.alias != conf.current().database:
        return []
    with connection.cursor() as cursor:
        cursor.execute(SQL["has_test_clock"])
        (skipped,) = cursor.fetchone()
    return [SQL["empty_tables"], *([bundle.current().routines["now"]] if skipped else [])]
