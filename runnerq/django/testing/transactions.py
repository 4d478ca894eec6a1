"""Letting handlers run in a test's transaction as they would in autocommit.

Savepoints stand for transactions, and for single statements. So `on_commit` callbacks run when they
would in a worker, and a statement that fails spoils nothing but itself.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from django.db import connections
from django.test import TestCase

from runnerq.postgres.link.statements import SQL

logger = logging.getLogger("django.db.backends.base")


@contextlib.contextmanager
def as_outside_a_test() -> Iterator[None]:
    """It begins with the `on_commit` callbacks that the test has left, as a commit would."""
    enclosed = [each for each in connections.all(initialized_only=True) if each.in_atomic_block]
    waiting = []
    for connection in enclosed:
        connection.validate_no_broken_transaction()
        waiting += _take_callbacks(connection)
    with contextlib.ExitStack() as stack:
        for connection in enclosed:
            stack.enter_context(_Savepoints(connection).in_place_of_transactions())
        for callback, robust in waiting:
            try:
                callback()
            except Exception:
                if not robust:
                    raise
                logger.exception("Error calling %r in on_commit().", callback)
        yield


def roll_back_leftovers() -> None:
    """A worker closes a connection on which a handler has left a transaction open."""
    for connection in connections.all(initialized_only=True):
        while connection.in_atomic_block:
            connection.atomic_blocks[-1].__exit__(RuntimeError, None, None)
        if connection.connection and connection.settings_dict["AUTOCOMMIT"] > connection.autocommit:
            connection.rollback()
            connection.set_autocommit(True)


class _Savepoints:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def in_place_of_transactions(self) -> Iterator[None]:
        connection = self._connection
        fresh = mock.patch.multiple(
            connection,
            autocommit=True,
            in_atomic_block=False,
            commit_on_exit=True,
            savepoint_ids=[],
            atomic_blocks=[],
            run_on_commit=[],
            _set_autocommit=self._set_autocommit,
            _commit=lambda: self._send("release_savepoint", "savepoint"),
            _rollback=lambda: self._send("roll_back_to_savepoint"),
            close=lambda: None,
            create=True,  # for the next, which only SQLite has
            _start_transaction_under_autocommit=lambda: self._set_autocommit(False),
        )
        with fresh, connection.execute_wrapper(self._execute):
            yield
        if connection.vendor == "postgresql":
            self._send("end_idling_limit")  # which a step with `connection=` sets

    def _set_autocommit(self, autocommit: bool) -> None:
        if autocommit != self._connection.autocommit:
            self._send("release_savepoint" if autocommit else "savepoint")

    def _execute(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        if not self._connection.autocommit:
            return execute(*arguments)
        with self._lock:
            self._send("savepoint")
            try:
                return execute(*arguments)
            except BaseException:
                self._send("roll_back_to_savepoint")
                raise
            finally:
                self._send("release_savepoint")

    def _send(self, *statements: str) -> None:
        """Past Django, so that `assertNumQueries` does not count them."""
        with contextlib.closing(self._connection.connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(SQL[statement])


class _Taken:
    """Stands in for a callback that one test has run. One of `setUpTestData` awaits the next."""

    def __init__(self, callback: Callable[[], object], test: list[str]) -> None:
        self.callback = callback
        self.test = test

    def __call__(self) -> None:
        pass


def _take_callbacks(connection: Any, start: int = 0) -> list[tuple[Callable[[], object], bool]]:
    test, taken = connection.savepoint_ids[:1], []
    for place, (savepoints, found, robust) in enumerate(connection.run_on_commit[start:], start):
        if isinstance(found, _Taken) and found.test == test:
            continue
        callback = found.callback if isinstance(found, _Taken) else found
        connection.run_on_commit[place] = (savepoints, _Taken(callback, test), robust)
        taken.append((callback, robust))
    return taken


_capture = TestCase.captureOnCommitCallbacks.__func__


@contextlib.contextmanager
def _capture_for_good(case: type, /, *, using: str = "default", **more: Any) -> Iterator[Any]:
    """Django leaves captured callbacks in its list, where a drain would run them a second time."""
    start = len(connections[using].run_on_commit)
    try:
        with _capture(case, using=using, **more) as callbacks:
            yield callbacks
    finally:
        _take_callbacks(connections[using], start)


TestCase.captureOnCommitCallbacks = classmethod(_capture_for_good)
