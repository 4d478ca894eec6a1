"""`versions`: whether an old deployment is still needed."""

import click

from runnerq.cli.base import Command, open_storage
from runnerq.cli.terminal import output
from runnerq.data.versions import VersionRecord


@click.command(cls=Command)
async def versions() -> None:
    """List pinned work and live workers by version."""
    async with open_storage() as storage:
        records = await storage.versions()
    output.print_records(
        records,
        _row,
        if_none=f"Queue {storage.queue!r} has no pinned work, and no live worker with a version.",
    )


def _row(record: VersionRecord) -> dict[str, object]:
    also = f" and {record.served_by:,} that serve it" if record.served_by else ""
    return {
        "version": record.version,
        "unfinished": f"{'' if record.exact else 'over '}{record.unfinished:,}",
        "workers": f"{record.workers:,}{also}",
        "state": _state(record),
    }


def _state(record: VersionRecord) -> str:
    if record.unserved:
        return f"no live worker serves {', '.join(record.unserved)}"
    if record.can_go:
        return "can go" if record.retiring else "can go, unless it pins more: see --retiring"
    return "retiring" if record.retiring else "in use"
