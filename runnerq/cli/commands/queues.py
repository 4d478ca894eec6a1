"""`queues`."""

import shlex
from typing import TYPE_CHECKING

import click

from runnerq.cli.base import Command, open_storage, shared
from runnerq.cli.terminal import output

if TYPE_CHECKING:
    from runnerq.postgres.queues import QueueRecord


@click.command(cls=Command)
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
@click.option("--after", metavar="NAME", help="The last name of the page before.")
async def queues(limit: int, after: str | None) -> None:
    """List the database's queues."""
    async with open_storage() as storage:
        records = await storage.queues(after=after, limit=limit)
    output.print_records(records, _row, if_none="No queue is in use.")
    if len(records) == limit and not shared().json:
        output.remark(f"For the next page, add --after {shlex.quote(records[-1].name)}")


def _row(queue: "QueueRecord") -> dict[str, object]:
    def count(number: int) -> str:
        return f"{number:,}{'+' if number >= queue.MOST else ''}"

    return {
        "queue": queue.name,
        "queued": count(queue.queued),
        "running": count(queue.running),
        "waiting": count(queue.waiting),
        "dead letters": count(queue.dead_letters),
        "workers": queue.workers,
        "note": "paused" if queue.paused else "",
    }
