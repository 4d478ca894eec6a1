"""Django's `flush`, which `TransactionTestCase` calls too."""

from typing import Any

from django.core.management.commands import flush
from django.db import connections

from runnerq.django import schema


class Command(flush.Command):
    """Empties RunnerQ's tables with the rest."""

    def handle(self, **options: Any) -> None:
        # Django has no hook between its question and its `post_migrate`, which may submit work.
        connection = connections[options["database"]]
        execute = connection.ops.execute_sql_flush
        connection.ops.execute_sql_flush = lambda own: execute([*own, *schema.emptying(connection)])
        try:
            super().handle(**options)
        finally:
            del connection.ops.execute_sql_flush
