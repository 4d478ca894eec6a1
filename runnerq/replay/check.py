"""Choosing what to replay, and replaying it a page at a time."""

import contextlib
import os
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from runnerq.activities.definition import Activity, checked_activity
from runnerq.data.records import UNFINISHED
from runnerq.errors import ConfigurationError
from runnerq.postgres import PostgresStorage
from runnerq.replay import recording as recordings
from runnerq.replay.findings import Finding
from runnerq.replay.recording import Recording
from runnerq.replay.rehearsal import check_input
from runnerq.replay.stage import Stage
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.worker.execution import Registration

File: TypeAlias = str | os.PathLike[str]

PAGE = 50
TIMEOUT = 5.0


async def replay_check(
    storage: PostgresStorage | File | Iterable[File],
    activities: Iterable[Activity[Any, Any]],
    *,
    deps: Any = None,
    serves: Iterable[str] = (),
    timeout: Duration = TIMEOUT,
    **filters: Any,
) -> list[Finding]:
    """Replay unfinished workflows against these handlers, and return what would go wrong.

    It writes nothing and calls no step. Code outside steps runs, in a thread with its own loop.

    Args:
        storage: The queue, or else files from `runnerq export`, or a folder of them.
        activities: The code to check. Other types on the queue are left out.
        deps: What handlers get as `ctx.deps`.
        serves: The versions whose pinned work this code will run. Other pinned work is left out.
        timeout: How long one replay may take before it counts as hung.
        filters: Those of `storage.list`.
    """
    check = Check(registered(activities), deps, serves, timeout)
    if isinstance(storage, PostgresStorage):
        source = check.on_queue(storage, filters)
    elif filters:
        raise ConfigurationError(f"{min(filters)} filters a queue, and cannot be used with files")
    else:
        source = check.in_files([storage] if isinstance(storage, str | os.PathLike) else storage)
    return [finding async for found in check.run(source) for finding in found]


def registered(activities: Iterable[Activity[Any, Any]]) -> dict[str, Registration]:
    if not isinstance(activities, Iterable) or not (listed := list(activities)):
        checks.refuse("activities", "a list of at least one activity", activities)
    return {each.name: Registration(each, each.handler) for each in map(checked_activity, listed)}


class Check:
    """Counts what it has `checked`, and what it has left out, by type and by version."""

    def __init__(
        self,
        registrations: Mapping[str, Registration],
        deps: Any,
        serves: Iterable[str],
        timeout: Duration,
        stage: type[Stage] = Stage,
    ) -> None:
        self.checked = 0
        self.without_handler: Counter[str] = Counter()
        self.pinned_elsewhere: Counter[str] = Counter()
        self._registrations = registrations
        self._serves = set(map(checks.version, [serves] if isinstance(serves, str) else serves))
        self._stage = stage(registrations, deps, checks.seconds("timeout", timeout, positive=True))

    async def run(self, source: AsyncIterator[Recording]) -> AsyncGenerator[list[Finding], None]:
        """Yield each activity's findings, though it has none."""
        with contextlib.closing(self._stage):
            async for recording in source:
                self.checked += 1
                if recording.places:
                    yield await self._stage.rehearse(recording)
                else:
                    yield check_input(recording, self._registrations[recording.type])

    async def on_queue(
        self, storage: PostgresStorage, filters: Mapping[str, Any]
    ) -> AsyncIterator[Recording]:
        filters = {**filters, "status": filters.get("status") or UNFINISHED}
        after = None
        while page := await storage.list(**filters, limit=PAGE, after=after):
            after, ids = page[-1].id, []
            for record in page:
                if record.type not in self._registrations:
                    self.without_handler[record.type] += 1
                elif record.version is not None and record.version not in self._serves:
                    self.pinned_elsewhere[record.version] += 1
                else:
                    ids.append(record.id)
            for recording in await recordings.load(storage, ids) if ids else ():
                yield recording

    async def in_files(self, files: Iterable[File]) -> AsyncIterator[Recording]:
        """None is left out, because a regression test that checks nothing would pass."""
        for path in _exports(files):
            recording = recordings.read(path)
            if recording.type not in self._registrations:
                raise ConfigurationError(
                    f"{path} is of the activity {recording.type!r}, which is not among those given"
                )
            yield recording


def _exports(files: Iterable[File]) -> Collection[Path]:
    if not isinstance(files, Iterable):
        raise ConfigurationError(
            f"give a PostgresStorage, or files from `runnerq export`, not a {type(files).__name__}"
        )
    found: list[Path] = []
    for file in files:
        if "://" in str(file):  # not quoted, since it may hold a password
            raise ConfigurationError("a DSN is no file: pass `await PostgresStorage.connect(dsn)`")
        path = Path(file)
        found += sorted(path.glob("*.json")) if path.is_dir() else [path]
    if not found:
        raise ConfigurationError("there is no export to check: a folder's are its *.json files")
    return found
