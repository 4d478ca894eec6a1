"""Django, over either psycopg."""

from typing import Any

from runnerq.postgres.drivers.base import BlockingDriver
from runnerq.postgres.drivers.for_psycopg import psycopg_driver
from runnerq.postgres.drivers.text import Row


class Django(BlockingDriver):
    """`django.db.connection`, or one of `connections`. Its errors are Django's."""

    def fetch(self, statement: str, *arguments: object) -> list[Row]:
        wrapper = self._connection
        wrapper.validate_no_broken_transaction()
        # Asking for a cursor connects, and checks the connection's health and its thread.
        with wrapper.cursor(), wrapper.wrap_database_errors:
            return psycopg_driver(wrapper.connection).fetch(statement, *arguments)

    def autocommits(self) -> bool:
        return bool(self._connection.get_autocommit())

    def in_transaction(self) -> bool:
        return not self.autocommits()

    def resolved(self) -> object:
        from django.db import connections

        return connections[self._connection.alias]

    def transaction(self) -> Any:
        from django.db import transaction

        return transaction.atomic(using=self._connection.alias)
