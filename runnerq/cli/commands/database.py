"""`migrate` and `verify`."""

from collections import Counter

import click

from runnerq.cli.base import FAILED, Command, open_storage, shared
from runnerq.cli.terminal import output
from runnerq.cli.terminal.text import counted


@click.command(cls=Command)
@click.option("--sql", is_flag=True, help="Print the script, and connect to nothing.")
@click.option(
    "--after",
    type=click.IntRange(0),
    metavar="VERSION",
    help="With --sql: the version that the database has, if it is not empty.",
)
async def migrate(sql: bool, after: int | None) -> None:
    """Create or upgrade the schema. It is safe to repeat."""
    from runnerq.postgres.schema import bundle, migrating, scripts

    version = bundle.current().version
    if after is not None and not sql:
        raise click.UsageError("--after goes with --sql")
    if after is not None and after > version:
        raise click.UsageError(f"--after cannot be more than the newest version, {version}")
    if sql:
        click.echo(scripts.whole(bundle.current(), after or 0), nl=False)
        return
    outcome = await migrating.migrate(shared().required_dsn(), pgbouncer=shared().pgbouncer)
    applied, version = outcome.applied, outcome.version
    if applied:
        news = f"Applied {counted(applied, 'migration')}"
    else:
        news = "Updated the routines and indexes" if outcome.changed else "Nothing to do"
    output.confirm(f"{news}: the schema is at version {version}.", applied=applied, version=version)


@click.command(cls=Command)
@click.option("--repair", is_flag=True, help="Rebuild the rows that differ from their events.")
async def verify(repair: bool) -> None:
    """Compare each activity's row with the fold of its history."""
    counts = Counter(dict.fromkeys(["ok", "skipped", "repaired", "differs", "broken"], 0))
    skipped_because: Counter[str | None] = Counter()
    findings = []
    async with open_storage() as storage:
        with output.progress("Verifying") as advance:
            async for verdict in storage.verify(repair=repair):
                advance()
                counts[verdict.result] += 1
                if verdict.result == "skipped":
                    skipped_because[verdict.reason] += 1
                elif verdict.result != "ok":
                    findings.append(verdict)

    if shared().json:
        output.print_json({"checked": counts.total(), **counts, "findings": findings})
    else:
        for verdict in findings:
            why = "; ".join(filter(None, [", ".join(verdict.differences), verdict.reason]))
            output.say(f"{verdict.id}  {verdict.result}: {why}")
        for reason, count in skipped_because.items():
            output.say(f"{count:,} skipped: {reason}")
        tally = "".join(f", {count:,} {result}" for result, count in counts.items() if count)
        output.say(f"{counted(counts.total(), 'activity', 'activities')} checked{tally}.")
        if counts["differs"] and not repair:
            output.remark("--repair rebuilds those rows from their events.")
    if counts["differs"] or counts["broken"]:
        click.get_current_context().exit(FAILED)
