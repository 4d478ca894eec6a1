"""`replay-check` and `export`."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import click

from runnerq import ActivityNotFoundError
from runnerq.cli.base import FAILED, Command, open_storage, shared
from runnerq.cli.serving import loading
from runnerq.cli.terminal import output, values
from runnerq.cli.terminal.text import counted

if TYPE_CHECKING:
    from runnerq.replay.check import Check
    from runnerq.replay.findings import Finding

IDS_SHOWN = 3


@click.command("replay-check", cls=Command)
@loading.target_argument
@click.argument("exports", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@values.filter_options
@click.option(
    "--file",
    "files",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Check an export, or a folder of them, and no database. The same as FILE.",
)
@click.option(
    "--serves",
    metavar="VERSION",
    multiple=True,
    help="Check the work that is pinned to this version too. Repeatable.",
)
@click.option(
    "--timeout", type=values.DURATION, default="5s", help="When a replay counts as hung (5s)."
)
async def replay_check(
    target: Any,
    exports: tuple[Path, ...],
    files: tuple[Path, ...],
    serves: tuple[str, ...],
    timeout: float,
    **filters: Any,
) -> None:
    """Replay unfinished workflows against a module's code, with no effect.

    It writes nothing and calls no step, and exits 1 if a workflow would go wrong.
    ATTR is as for `worker`. If it yields a Worker, that gives the deps and versions.
    """
    from runnerq.replay.check import Check, registered
    from runnerq.replay.stage import ForkedStage, Stage

    files += exports
    if files and any(filters.values()):
        raise click.UsageError("filters choose from a queue, and cannot be used with files")
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(target, list):
            registrations, deps = registered(target), None
        else:
            made = loading.worker_from(target, shared().connect, {})
            worker = await stack.enter_async_context(made)
            registrations, deps = worker._served(), worker._executor.deps
            serves += tuple(worker._deployment(registrations).serves or ())
        stage = ForkedStage if hasattr(os, "fork") else Stage
        check = Check(registrations, deps, serves, timeout, stage)
        if files:
            source = check.in_files(files)
        elif isinstance(target, list) or shared().dsn:
            source = check.on_queue(await stack.enter_async_context(open_storage()), filters)
        else:
            source = check.on_queue(worker.storage, filters)  # type: ignore[arg-type]
        findings: list[Finding] = []
        advance = stack.enter_context(output.progress("Replaying"))
        async for found in await stack.enter_async_context(contextlib.aclosing(check.run(source))):
            findings += found
            advance()
    _report(check, findings)
    if findings:
        click.get_current_context().exit(FAILED)


def _report(check: Check, findings: Sequence[Finding]) -> None:
    if shared().json:
        left_out = {"no_handler": check.without_handler, "pinned": check.pinned_elsewhere}
        output.print_json({"checked": check.checked, "left_out": left_out, "findings": findings})
        return
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for each in findings:
        # The turns of a loop, and the waits for different children, are alike.
        step = re.sub(r"[0-9a-f-]{16,}|\d+", "#", each.step or "")
        error = each.detail.partition(":")[0] if each.problem == "raised" else ""
        groups.setdefault((each.type, each.problem, step, error), []).append(each)
    for group in sorted(groups.values(), key=len, reverse=True):
        _print_group(group)
    for type, count in check.without_handler.items():
        output.say(f"Left out: {count:,} of {type!r}, for which this code has no handler.")
    for version, count in check.pinned_elsewhere.items():
        output.say(f"Left out: {count:,} pinned to {version!r}, which --serves does not name.")
    affected = len({each.id for each in findings})
    checked = counted(check.checked, "activity", "activities")
    output.say(f"{checked} checked, {f'{affected:,}' if affected else 'none'} with findings.")


def _print_group(group: Sequence[Finding]) -> None:
    first, ids = group[0], list(dict.fromkeys(str(each.id) for each in group))
    at = "" if first.step is None else f" at {first.step!r}"
    affected = counted(len(ids), "activity", "activities")
    output.say(f"{first.problem}: {first.type!r}{at}, in {affected}", fg="red", bold=True)
    output.say(f"  {first.detail}")
    output.say(f"  Remedy: {first.remedy}.")
    output.say(f"  {', '.join(ids[:IDS_SHOWN])}{', ...' if len(ids) > IDS_SHOWN else ''}")
    click.echo()


@click.command(cls=Command)
@click.argument("id", type=values.ID)
@click.option(
    "-o",
    "--output",
    "file",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="The file to write, if not standard output.",
)
async def export(id: UUID, file: str) -> None:
    """Write an activity's records, payloads included, for replay-check."""
    from runnerq.replay import recording

    async with open_storage() as storage:
        if not (found := await recording.load(storage, [id])):
            raise ActivityNotFoundError(id, storage.queue)
    try:
        with click.open_file(file, "wb", atomic=file != "-") as opened:
            opened.write(found[0].model_dump_json(indent=2).encode() + b"\n")
    except OSError as error:
        raise click.FileError(file, error.strerror) from None
