"""Django's connection pool in a worker, through a restart of the database."""

import threading
from typing import Any

# Its `value` is true in a thread that is using its slot's one connection.
for_a_slot = threading.local()


class Pool:
    """Takes charge of a `psycopg_pool.ConnectionPool`."""

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._as_configured = (pool.min_size, pool.max_size)
        self._own_check = pool._check or pool.check_connection
        self._own_getconn = pool.getconn
        pool._check, pool.getconn = self._check, self._getconn

    def limit_to(self, slots: int) -> None:
        """While it replaces broken connections, it would also grow for whoever is waiting."""
        least, most = (min(size, slots) for size in self._as_configured)
        self._resize(least, most)

    def _getconn(self, *arguments: Any, **keywords: Any) -> Any:
        # A slot may be waiting for this thread, which must not in turn wait for a slot.
        if not getattr(for_a_slot, "value", False):
            self._resize(*self._as_configured)
        return self._own_getconn(*arguments, **keywords)

    def _resize(self, least: int, most: int) -> None:
        if (least, most) != (self._pool.min_size, self._pool.max_size):
            self._pool.open()
            self._pool.resize(least, most)

    def _check(self, connection: Any) -> None:
        try:
            self._own_check(connection)
        except Exception:
            # A restart breaks them all, and the pool would wait twice as long after each.
            self._pool.check()
            raise
