"""A worker's log, as lines of text or of JSON."""

import json
import logging
from datetime import UTC, datetime

from runnerq.cli.terminal.text import printable, without_passwords

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure(level: str, *, as_json: bool) -> None:
    """Log to standard error, unless the application has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if as_json else _TextLines())
    logging.basicConfig(level=level.upper(), handlers=[handler])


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
