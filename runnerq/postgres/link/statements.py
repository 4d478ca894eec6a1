"""The statements in sql/*.sql, each under the `-- name:` line that precedes it."""

import re
from importlib.resources import files


def _load() -> dict[str, str]:
    statements: dict[str, str] = {}
    for file in (files("runnerq.postgres") / "sql").iterdir():
        _, *parts = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
        statements.update(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
    return statements


SQL = _load()
