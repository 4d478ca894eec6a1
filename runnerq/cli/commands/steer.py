"""The commands that act on activities, by id or by filter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

import click

from runnerq import ActivityNotFoundError, ActivityRecord, Client, InvalidStatusError, Status
from runnerq.cli.base import FAILED, Command, open_storage, shared
from runnerq.cli.terminal import output, values
from runnerq.cli.terminal.text import counted
from runnerq.data import records
from runnerq.rules import checks

if TYPE_CHECKING:
    from runnerq.postgres import PostgresStorage

PAGE = 1000
_QUEUED = (Status.PENDING, Status.SCHEDULED)


class Action(NamedTuple):
    """What a command does to one activity, and which activities it can do that to."""

    done: str
    statuses: Collection[Status]
    perform: Callable[[Client, UUID], Awaitable[None]]
    roots_only: bool = False
    # Narrows what a filter matches.
    suits: Callable[[ActivityRecord], bool] = lambda _: True


@dataclass(slots=True)
class Target:
    """An activity that was named or matched, and what became of it."""

    id: UUID
    type: str | None
    status: Status | None
    result: str = "matches"
    reason: str | None = None


_selection = values.together(
    click.argument("ids", metavar="[ID]...", type=values.ID, nargs=-1),
    values.filter_options,
    click.option("--all", "everything", is_flag=True, help="All that it can be done to."),
    click.option("--limit", type=click.IntRange(1), help="Only the newest so many that match."),
    click.option("--dry-run", is_flag=True, help="List them, and change nothing."),
)


@click.command(cls=Command)
@_selection
@click.option("--cascade/--no-cascade", default=True, help="With their descendants, or without.")
async def cancel(cascade: bool, **selection: Any) -> None:
    """Cancel unfinished activities."""
    action = Action(
        "cancelled", records.UNFINISHED, lambda client, each: client.cancel(each, cascade)
    )
    await _steer(action, **selection)


@click.command(cls=Command)
@_selection
@click.option("--fresh", is_flag=True, help="Forget all checkpoints, and start over.")
async def retry(fresh: bool, **selection: Any) -> None:
    """Retry failed, dead-lettered or cancelled activities."""
    action = Action("retried", records.FAILED, lambda client, each: client.retry(each, fresh=fresh))
    await _steer(action, **selection)


@click.command(cls=Command)
@_selection
async def run_now(**selection: Any) -> None:
    """Make scheduled activities due at once."""
    # Pending ones are due already, and a filter that took them would send them to the back.
    statuses = _QUEUED if selection["ids"] else [Status.SCHEDULED]
    await _steer(Action("made due", statuses, Client.run_now), **selection)


@click.command(cls=Command)
@_selection
@click.option("--delay", type=values.DURATION, help="Due this long from now.")
@click.option("--run-at", type=values.MOMENT, help="Due at this time.")
async def reschedule(delay: float | None, run_at: datetime | None, **selection: Any) -> None:
    """Change when activities are due."""
    if (delay is None) == (run_at is None):
        raise click.UsageError("give either --delay or --run-at")
    action = Action(
        "rescheduled", _QUEUED, lambda client, each: client.reschedule(each, run_at, delay=delay)
    )
    await _steer(action, **selection)


@click.command(cls=Command)
@_selection
@click.argument("priority", type=values.PRIORITY)
async def set_priority(priority: records.Priority, **selection: Any) -> None:
    """Change the priority of unfinished activities."""
    action = Action(
        f"set to {priority}",
        records.UNFINISHED,
        lambda client, each: client.set_priority(each, priority),
    )
    await _steer(action, **selection)


@click.command(cls=Command)
@_selection
@click.argument("version", type=values.NAME)
@click.option("--from", "pinned_to", type=values.NAME, help="Only those pinned to this version.")
async def repin(version: str, pinned_to: str | None, **selection: Any) -> None:
    """Pin activities to another version. A filter matches only those that are pinned."""
    version = checks.version(version)
    old = pinned_to and checks.version(pinned_to)
    if old and selection["ids"]:
        raise click.UsageError("give either ids, or a filter such as --from")
    action = Action(
        f"pinned to {version}",
        records.UNFINISHED | records.FAILED,
        lambda client, each: client.repin(each, version),
        suits=lambda record: record.version == old if old else record.version is not None,
    )
    selection["everything"] |= bool(old)
    await _steer(action, **selection)


@click.command(cls=Command)
@_selection
async def delete(**selection: Any) -> None:
    """Delete finished trees, given their roots."""
    await _steer(Action("deleted", records.FINISHED, Client.delete, roots_only=True), **selection)


async def _steer(
    action: Action,
    ids: Sequence[UUID],
    everything: bool,
    limit: int | None,
    dry_run: bool,
    **filters: Any,
) -> None:
    if bool(ids) == (everything or any(filters.values())) or (ids and limit):
        raise click.UsageError("give either ids, or a filter such as --status, --type or --all")
    if unfit := set(filters["status"] or ()) - set(action.statuses):
        raise click.UsageError(_wrong_status(action, min(unfit)))
    filters["status"] = filters["status"] or action.statuses
    filters["roots_only"] |= action.roots_only

    async with open_storage() as storage, Client(storage) as client:
        if ids:
            targets = [await _named(storage, action, id) for id in dict.fromkeys(ids)]
        else:
            targets = await _matching(storage, action, filters, limit)
        try:
            if not dry_run:
                with output.progress("Working", len(targets)) as advance:
                    for target in targets:
                        await _perform(storage, client, action, target, named=bool(ids))
                        advance()
        finally:  # after Ctrl-C or a lost database too, to say how far it got
            _report(action, targets, dry_run)
    if any(target.result == "refused" for target in targets):
        click.get_current_context().exit(FAILED)


async def _named(storage: PostgresStorage, action: Action, id: UUID) -> Target:
    record = await storage.get_activity(id)
    if record is None:
        return Target(id, None, None, "refused", str(ActivityNotFoundError(id, storage.queue)))
    target = Target(id, record.type, record.status)
    if action.roots_only and record.parent_id:
        target.result, target.reason = "refused", f"it is a child: its root is {record.root_id}"
    elif record.status not in action.statuses:
        target.result, target.reason = "refused", _wrong_status(action, record.status)
    return target


async def _matching(
    storage: PostgresStorage, action: Action, filters: dict[str, Any], limit: int | None
) -> list[Target]:
    """Oldest first, so that a parent is cancelled before the loss of a child can fail it."""
    targets: list[Target] = []
    after = None
    while size := PAGE if limit is None else min(PAGE, limit - len(targets)):
        page = await storage.list(limit=size, after=after, **filters)
        targets += (Target(each.id, each.type, each.status) for each in page if action.suits(each))
        if len(page) < size:
            break
        after = page[-1].id
    return targets[::-1]


async def _perform(
    storage: PostgresStorage, client: Client, action: Action, target: Target, *, named: bool
) -> None:
    if target.result == "refused":
        return
    try:
        await action.perform(client, target.id)
    except (InvalidStatusError, ActivityNotFoundError) as error:
        # What a filter matched may have moved on since, by itself or with its parent.
        now = await storage.get_activity(target.id)
        moved_on = not named and (now is None or now.status not in action.statuses)
        target.result, target.reason = "skipped" if moved_on else "refused", str(error)
    else:
        target.result = "done"


def _wrong_status(action: Action, status: Status) -> str:
    fit = ", ".join(each for each in Status if each in action.statuses)
    return f"a {status} activity cannot be {action.done}; these can: {fit}"


def _report(action: Action, targets: Sequence[Target], dry_run: bool) -> None:
    if shared().json:
        output.print_json(targets)
        return
    counts = Counter(target.result for target in targets)
    for target in targets:
        if target.result == "refused":
            output.remark(f"{target.id}: {target.reason}")
        elif dry_run:
            output.say(f"{target.id}  {target.status:<11}  {target.type}")
    if dry_run:
        would = counted(counts["matches"], "activity", "activities")
        output.remark(f"{would} would be {action.done}.")
        return
    others = {"skipped": "no longer matched", "refused": "refused", "matches": "not reached"}
    parts = [f"{counted(counts['done'], 'activity', 'activities')} {action.done}"]
    parts += (f"{counts[result]:,} {words}" for result, words in others.items() if counts[result])
    output.say(f"{', '.join(parts)}.")
