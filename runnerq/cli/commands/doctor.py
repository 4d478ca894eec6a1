"""`doctor`: the usual reasons why a queue is stuck or slow."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Literal

import click

from runnerq import ConfigurationError, Status, StorageError
from runnerq.cli.base import FAILED, Command, shared
from runnerq.cli.terminal import output, values
from runnerq.cli.terminal.text import counted, span

if TYPE_CHECKING:
    from runnerq.postgres import PostgresStorage

PATIENCE = 5.0
# Where the age in seconds is hidden or has no meaning, this many transactions count as old.
MANY_TRANSACTIONS = 100_000


@dataclass(frozen=True, slots=True)
class Finding:
    """A `note` is worth knowing. Only a `problem` fails the command."""

    check: str
    result: Literal["ok", "note", "problem"]
    detail: str


@click.command(cls=Command)
@click.option(
    "--older-than",
    type=values.DURATION,
    default="60s",
    show_default=True,
    help="The age at which an open transaction is a problem.",
)
async def doctor(older_than: float) -> None:
    """Look for the usual reasons why a queue is stuck or slow."""
    try:
        storage = await shared().connect()
    except StorageError as error:
        findings = [Finding("schema", "problem", str(error))]
    else:
        async with storage:
            findings = [
                Finding("schema", "ok", "the database answers, and has this version's schema"),
                await _listen(storage),
                *await _workers(storage),
                *await _holds(storage),
                *await _transactions(older_than),
            ]
    output.print_records(
        findings,
        lambda each: {"result": each.result, "check": each.check, "detail": each.detail},
        if_none="",
    )
    if any(finding.result == "problem" for finding in findings):
        click.get_current_context().exit(FAILED)


async def _listen(storage: PostgresStorage) -> Finding:
    """Notify through the pool and listen on the direct address, as clients and workers do."""
    from runnerq.postgres.link.address import Address

    where = shared()
    slower = "workers find new work only by polling"
    if where.pgbouncer and not where.listen_dsn:
        return Finding("listen", "note", f"a pooler cannot carry it, so {slower}: see --listen-dsn")
    try:
        listener = await Address(where.listen_dsn or where.required_dsn()).connect()
    except (StorageError, ConfigurationError) as error:
        return Finding("listen", "problem", f"{error}. Until then, {slower}")
    heard, channel = asyncio.Event(), f"runnerq_doctor_{listener.get_server_pid()}"
    try:
        async with asyncio.timeout(PATIENCE):
            await listener.add_listener(channel, lambda *_: heard.set())
            began = time.monotonic()
            await storage._calls.database.fetch("notify", channel, [""])
            await heard.wait()
    except TimeoutError:
        remedy = "--listen-dsn must be the same database, with no pooler in between"
        return Finding("listen", "problem", f"no notification came, so {slower}: {remedy}")
    finally:
        listener.terminate()
    return Finding("listen", "ok", f"a notification came back in {span(time.monotonic() - began)}")


async def _workers(storage: PostgresStorage) -> list[Finding]:
    live = [each.snapshot.info for each in await storage.executors() if each.status == "live"]
    served = {type for info in live for type in info.activity_types}
    unserved: Counter[str] = Counter()
    for stat in await storage.stats(status=[Status.PENDING, Status.SCHEDULED, Status.WAITING]):
        if stat.type not in served:
            unserved[stat.type] += stat.depth
    return [
        Finding(
            "workers",
            "problem",
            f"no live worker serves {type!r}, which has {depth:,} unfinished: start one, or check "
            "the type's spelling. Only workers with the `fleet` plugin are seen",
        )
        for type, depth in unserved.items()
    ] or [Finding("workers", "ok", f"{counted(len(live), 'live worker')}, and no unserved work")]


async def _holds(storage: PostgresStorage) -> list[Finding]:
    """What someone set up on purpose, and may have forgotten."""
    paused = [
        Finding("pauses", "note", f"{repr(limit.type) if limit.type else 'the queue'} is paused")
        for limit in await storage.limits()
        if limit.paused
    ]
    return paused + [
        Finding(
            "subscriptions",
            "note",
            f"{each.name!r} has no consumer and is {counted(each.lag, 'event')} behind, "
            "which retention keeps for it",
        )
        for each in await storage.subscriptions()
        if each.lag and not each.consuming
    ]


async def _transactions(older_than: float) -> list[Finding]:
    from runnerq.postgres.link.address import DRIVER_ERRORS, Address

    address = Address(shared().required_dsn(), pgbouncer=shared().pgbouncer)
    connection = await address.connect()
    try:
        query = (files("runnerq.cli.commands") / "doctor.sql").read_text("utf-8")
        rows = await connection.fetch(query, timeout=PATIENCE)
    except DRIVER_ERRORS as error:
        return [Finding("transactions", "problem", str(address.explain(error)))]
    finally:
        connection.terminate()

    problems, oldest = [], ""
    for name, description, seconds, transactions, remedy in rows:
        age = counted(transactions, "transaction") if seconds is None else span(max(seconds, 0))
        oldest = oldest or f"; the oldest is {name}, at {age}"
        if transactions >= MANY_TRANSACTIONS if seconds is None else seconds >= older_than:
            detail = (
                f"{name} ({description}) has held back vacuum for {age}, which slows every claim: "
                f"let it end, or run {remedy}"
            )
            problems.append(Finding("transactions", "problem", detail))
    return problems or [
        Finding("transactions", "ok", f"none is older than {span(older_than)}{oldest}")
    ]
