"""A worker's log, as lines of text or of JSON, beside whatever logging the application sets up."""

import functools
import json
import logging
import sys
from collections.abc import Iterator
from datetime import UTC, datetime

from runnerq.cli.terminal.text import printable, without_passwords

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}

logger = logging.getLogger("runnerq.cli")


class _Unchosen(int):
    """The root's level, until the application sets one."""


def before_import() -> None:
    """Make it possible to tell a level that the application chose from Python's default."""
    if logging.root.level == logging.WARNING:
        logging.root.setLevel(_Unchosen(logging.WARNING))


class Log:
    """The application's set-up stands, except that flags beat it and errors are never lost.

    Args:
        level: None if no flag or variable gives one.
        as_json: Whether all that goes to the console is JSON.
    """

    def __init__(self, level: str | None, *, as_json: bool) -> None:
        self._level = level and level.upper()
        self._as_json = as_json
        self._own = logging.StreamHandler()
        self._own.setFormatter(_JsonLines() if as_json else _TextLines())
        self._own.addFilter(self._is_not_on_the_console)
        self._root_handlers: list[logging.Handler] = []
        self._guarded: set[logging.Logger] = set()
        self._left_as_text: set[logging.Handler] = set()

    def settle(self) -> None:
        """Call this whenever the application may have set up logging. It can be repeated."""
        root = logging.root
        if isinstance(root.level, _Unchosen):
            root.setLevel(logging.INFO)
            # A stray `logging.info()` leaves such a handler, which nobody asked for.
            for handler in filter(_is_pythons_default, root.handlers):
                handler.setFormatter(self._own.formatter)
        if not root.handlers:
            root.addHandler(self._own)
        self._root_handlers = root.handlers.copy()
        if self._level:
            root.setLevel(self._level)
        for each in _loggers():
            if each.name.partition(".")[0] == "runnerq":
                self._guard(each)
                if self._level:
                    each.setLevel(logging.NOTSET if "." in each.name else self._level)
        self._guard(logging.getLogger("asyncio"))  # it reports the tasks that fail unseen
        if self._as_json:
            self._make_json()

    def _guard(self, guarded: logging.Logger) -> None:
        guarded.disabled = False
        if guarded not in self._guarded:
            self._guarded.add(guarded)
            guarded.addFilter(self._print_if_lost)
            # Logging has no hook for being configured, which a handler's late import can do.
            vars(guarded)["isEnabledFor"] = functools.partial(self._is_enabled, guarded)

    def _is_enabled(self, guarded: logging.Logger, level: int) -> bool:
        if guarded.disabled or logging.root.handlers != self._root_handlers:
            self.settle()
        return level >= logging.ERROR or type(guarded).isEnabledFor(guarded, level)

    def _print_if_lost(self, record: logging.LogRecord) -> bool:
        flagged = self._level and record.name != "asyncio"
        if record.levelno < logging.WARNING and not flagged:
            return True
        handlers = list(_handlers_for(record))
        if self._own not in handlers and not any(_takes(each, record) for each in handlers):
            self._own.handle(record)
        return bool(handlers)  # with none, logging would print it as well

    def _is_not_on_the_console(self, record: logging.LogRecord) -> bool:
        return not any(
            each is not self._own and _is_console(each) and _takes(each, record)
            for each in _handlers_for(record)
        )

    def _make_json(self) -> None:
        for handler in {handler for each in _loggers() for handler in each.handlers}:
            if _is_console(handler):
                handler.setFormatter(self._own.formatter)
            elif not isinstance(handler, logging.NullHandler) and handler not in self._left_as_text:
                self._left_as_text.add(handler)
                remark = "--log-json leaves the application's %r alone: it formats only the console"
                self._own.handle(
                    logger.makeRecord(logger.name, logging.WARNING, "", 0, remark, (handler,), None)
                )


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(each for each in named if isinstance(each, logging.Logger))]


def _handlers_for(record: logging.LogRecord) -> Iterator[logging.Handler]:
    each: logging.Logger | None = logging.getLogger(record.name)
    while each:
        yield from each.handlers
        each = each.parent if each.propagate else None


def _takes(handler: logging.Handler, record: logging.LogRecord) -> bool:
    if isinstance(handler, logging.NullHandler):
        return False
    return record.levelno >= handler.level and bool(handler.filter(record))


def _is_console(handler: logging.Handler) -> bool:
    consoles = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    return isinstance(handler, logging.StreamHandler) and handler.stream in filter(None, consoles)


def _is_pythons_default(handler: logging.Handler) -> bool:
    return _is_console(handler) and getattr(handler.formatter, "_fmt", "") == logging.BASIC_FORMAT


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        first, *more = map(printable, without_passwords(super().format(record)).split("\n"))
        # Further lines are indented, so that none can pass for a record of its own.
        return "\n    ".join([f"{_time(record)} {record.levelname} {record.name} {first}", *more])


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            name: without_passwords(item) if isinstance(item, str) else item
            for name, item in vars(record).items()
            if name not in _STANDARD_FIELDS
        }
        line = {
            "time": _time(record),
            "level": record.levelname,
            "logger": record.name,
            "message": without_passwords(super().format(record)),
        }
        return json.dumps(line | fields | line, default=str)
