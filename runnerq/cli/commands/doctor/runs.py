"""Runs that hang, activities that kill their process, and workers that have lost a loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from runnerq.cli.commands.doctor.findings import Finding, first_few
from runnerq.cli.terminal.text import counted, shortened

if TYPE_CHECKING:
    from runnerq.data.snapshots import ExecutorRecord
    from runnerq.postgres import PostgresStorage
    from runnerq.postgres.link.database import Row

RECENTLY = timedelta(hours=1)
# How far back it reads, however busy the last hour was.
MOST_EVENTS = 100_000
MOST_DEAD_LETTERS = 2_000

_UNHANG = (
    "restart the worker to free the slot. Give blocking calls timeouts of their own, and do not "
    "swallow CancelledError"
)
_WHY_IT_DIES = (
    "look in the worker's log for a crash or an out-of-memory kill, and in the handler for a call "
    "that blocks the event loop"
)


async def runs(storage: PostgresStorage) -> list[Finding]:
    fleet = await storage.executors()
    troubled = await storage._calls.fetch("troubled_runs", RECENTLY, MOST_EVENTS, MOST_DEAD_LETTERS)
    kinds = (_hung(fleet, troubled), _failed_workers(fleet), _killers(troubled))
    return [
        finding
        for kind in kinds
        for finding in first_few([Finding("runs", "problem", detail) for detail in kind])
    ] or [Finding("runs", "ok", "none is seen to hang, or to kill its process")]


def _hung(fleet: Sequence[ExecutorRecord], troubled: Sequence[Row]) -> Iterator[str]:
    for worker in fleet:
        for run in worker.snapshot.state.running:
            if run.hung and worker.status in ("live", "draining"):
                yield f"{run.type!r} {run.id} hangs on worker {worker.snapshot.info.id}: {_UNHANG}"
    # A worker that reports knows better than the history whether its run has ended since.
    reporting = {worker.snapshot.info.id for worker in fleet}
    for trouble, type, id, executor_id, _ in troubled:
        if trouble == "hung" and executor_id not in reporting:
            yield (
                f"{type!r} {id} hung on worker {executor_id} in the last hour, and "
                f"`runnerq show {id}` says where: {_UNHANG}"
            )


def _failed_workers(fleet: Sequence[ExecutorRecord]) -> Iterator[str]:
    since = datetime.now(UTC) - RECENTLY
    for worker in fleet:
        if (failure := worker.snapshot.state.failure) and worker.last_seen > since:
            yield (
                f"worker {worker.snapshot.info.id} lost one of its own loops "
                f"({shortened(failure, 200)}): its log has the traceback. See that it was restarted"
            )


def _killers(troubled: Sequence[Row]) -> Iterator[str]:
    for trouble, type, id, _, strikes in troubled:
        if trouble == "suspect":
            yield (
                f"{type!r} {id} may be killing its process, which was lost in its last "
                f"{counted(strikes, 'run')}: {_WHY_IT_DIES}. `runnerq cancel {id}` stops it"
            )
        elif trouble == "dead":
            yield (
                f"{type!r} {id} may have killed its process, and was dead-lettered when its lease "
                f"expired: {_WHY_IT_DIES}. Then `runnerq retry {id}`"
            )
