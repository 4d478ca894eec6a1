"""`limits`, `pause` and `resume`."""

import click

from runnerq import Client, LimitRecord
from runnerq.cli.base import Command, Group, open_client, open_storage
from runnerq.cli.terminal import output, text, values


@click.group(cls=Group)
def limits() -> None:
    """Limit a type across all workers."""


@limits.command("set")
@click.argument("type")
@click.option("--max-concurrent", type=int, help="The most that may run at once.")
@click.option("--rate", type=values.RATE, help="The most starts in a time, as in 100/m or 5/10s.")
async def set_limit(type: str, max_concurrent: int | None, rate: tuple[int, float] | None) -> None:
    """Replace a type's limits: the one that is left out is removed."""
    if max_concurrent is None and rate is None:
        raise click.UsageError("give --max-concurrent, --rate or both")
    async with open_client() as client:
        await client.set_limit(type, max_concurrent, rate)
    at_once = f"{max_concurrent} at once" if max_concurrent else ""
    output.confirm(
        f"Limited {type!r} to {' and '.join(filter(None, [at_once, _rate(rate)]))}.",
        type=type,
        max_concurrent=max_concurrent,
        rate=rate,
    )


@limits.command()
@click.argument("type")
async def clear(type: str) -> None:
    """Remove a type's limits. A pause stays."""
    async with open_client() as client:
        await client.clear_limit(type)
    output.confirm(f"{type!r} has no limits.", type=type, max_concurrent=None, rate=None)


@limits.command("list")
async def list_limits() -> None:
    """List the limits and pauses in force."""
    async with open_storage() as storage:
        records = await storage.limits()
    output.print_records(records, _row, if_none=f"Queue {storage.queue!r} has no limit or pause.")


def _row(limit: LimitRecord) -> dict[str, object]:
    return {
        "type": limit.type or "(the whole queue)",
        "status": "paused" if limit.paused else "active",
        "max concurrent": limit.max_concurrent,
        "rate": _rate(limit.rate),
    }


def _rate(rate: tuple[int, float] | None) -> str:
    return "" if rate is None else f"{rate[0]} in {text.span(rate[1])}"


@click.command(cls=Command)
@click.argument("type", required=False)
async def pause(type: str | None) -> None:
    """Start no more of a type, or of anything on the queue."""
    async with open_client() as client:
        await client.pause(type)
    what = f"queue {client.storage.queue!r}" if type is None else repr(type)
    output.confirm(f"Paused {what}. What is running carries on.", type=type, paused=True)


@click.command(cls=Command)
@click.argument("type", required=False)
async def resume(type: str | None) -> None:
    """Undo the pause of a type, or of the queue."""
    async with open_storage() as storage, Client(storage) as client:
        await client.resume(type)
        still_paused = [limit.type for limit in await storage.limits() if limit.paused]
    what = f"queue {storage.queue!r}" if type is None else repr(type)
    output.confirm(f"Resumed {what}.", type=type, paused=False)
    for other in still_paused:
        if None in (type, other):
            output.remark(f"{'The whole queue' if other is None else repr(other)} is still paused.")
