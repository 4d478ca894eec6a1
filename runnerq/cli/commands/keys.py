"""`keys`, which says whose work is waiting and why, and the flags that give work a key."""

from typing import Any

import click

from runnerq import KeyStat
from runnerq.cli.base import Command, open_storage
from runnerq.cli.terminal import output, text, values
from runnerq.observers._holds import describe_hold

key_options = values.together(
    click.option("--key", metavar="KEY", help="Whose work it is, for fair turns and limits."),
    click.option("--ordered", is_flag=True, help="One at a time for its type and key, in order."),
)


def check_key_is_given(flags: dict[str, Any]) -> None:
    for name in ("ordered", "debounce"):
        if flags.get(name) and flags["key"] is None:
            raise click.UsageError(f"--{name} needs --key")


@click.command(cls=Command)
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
async def keys(limit: int) -> None:
    """List the keys with the largest backlogs, and what holds each back."""
    async with open_storage() as storage:
        records = await storage.keys(limit=limit)
    output.print_records(
        records, _row, if_none=f"Queue {storage.queue!r} has no due work with a key."
    )


def _row(stat: KeyStat) -> dict[str, object]:
    return {
        "key": stat.key,
        "type": stat.type,
        "backlog": f"{'' if stat.exact else 'about '}{stat.backlog:,}",
        "running": f"{stat.running:,}",
        "oldest due": text.span(stat.oldest_due_age),
        "held back by": describe_hold(stat.held_by)
        + (f", behind {stat.head_id}" if stat.held_by == "order" and stat.head_id else ""),
    }
