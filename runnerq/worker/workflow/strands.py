"""Where in its run a durable call is made: in which branch, and inside which step."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from runnerq.storage.messages import Wait


class Strand:
    """One branch. What happens in it counts for the branches around it too."""

    def __init__(
        self,
        run: object,
        parent: Strand | None,
        path: str,
        siblings: dict[str, Strand],
        race: object,
    ) -> None:
        self.run = run
        self.parent = parent
        # The same in every replay, and different for each branch of a run.
        self.path = path
        # Shared by the branches of one race. None in a gather.
        self.race = race
        self.task: asyncio.Task[None] | None = None
        # Told to stop; then given its CancelledError; and at last over.
        self.stopped = self.cancelled = self.ended = False
        self._is_clean_up: bool = parent is not None and parent._cleans_up()
        # On a replay, new work here waits for `follows`, and `leads` is set by new work here.
        self.follows: asyncio.Event | None = None
        self.leads: asyncio.Event | None = None
        # Called once this has got past the first call that it had no record of.
        self.on_headway: Callable[[], None] | None = None
        self._has_begun = False
        # What a race has to put right if this loses it.
        self.open_waits: dict[str, Wait] = {}
        self.signals: set[str] = set()
        self.numbered: Counter[str] = Counter()
        # A message that is being taken, or has been, must not be lost with the race.
        self.taking: asyncio.Event | None = None
        self.received = False
        self._users = siblings
        self._steps = 0

    def lineage(self) -> Iterator[Strand]:
        strand: Strand | None = self
        while strand:
            yield strand
            strand = strand.parent

    def racers(self) -> list[Strand]:
        return [strand for strand in self.lineage() if strand.race]

    def is_stopped(self) -> bool:
        return any(strand.stopped for strand in self.lineage())

    def has_to_itself(self, resource: str) -> bool:
        """Whether no branch beside this one has used a topic or a stream."""
        return all(
            strand._users.setdefault(resource, strand) is strand for strand in self.lineage()
        )

    async def may_begin(self) -> None:
        """Comes before each durable call that has no record."""
        if self._cleans_up():
            # A replay of a failure that is on record: the time for cleaning up has passed.
            if any(each.follows and not each.follows.is_set() for each in self.lineage()):
                raise asyncio.CancelledError
            return
        for strand in self.lineage():
            if strand.leads:
                strand.leads.set()
        for strand in self.lineage():
            if strand.follows:
                await strand.follows.wait()
        self.raise_if_stopped()
        for strand in self.lineage():
            if strand._has_begun and not strand._steps:
                strand.make_headway()
            strand._has_begun = True

    def make_headway(self) -> None:
        if tell := self.on_headway:
            self.on_headway = None
            tell()

    def raise_if_stopped(self) -> None:
        if self.is_stopped():
            if self.task is asyncio.current_task():
                self.stopped = self.cancelled = True
            raise asyncio.CancelledError

    def count_steps(self, change: int) -> None:
        """A cancel that waited for a step is raised by that step, and so inside its `try`."""
        is_due = (
            change < 0
            and self.task is asyncio.current_task()
            and not (self._cleans_up() or current_step.get())
            and self.is_stopped()
        )
        self.cancelled |= is_due
        for strand in self.lineage():
            strand._steps += change
            if strand.stopped:
                strand.cancel_between_steps()
        if is_due:
            raise asyncio.CancelledError

    def cancel_between_steps(self) -> None:
        """A step that has begun may have had its effect, so it goes on to its checkpoint."""
        self.stopped = True
        if not self._steps:
            self.cancel()

    def cancel(self) -> None:
        """Once only, so that its clean-up may await undisturbed."""
        self.stopped = True
        if self.task and not self.cancelled:
            self.cancelled = True
            self.task.cancel()

    def _cleans_up(self) -> bool:
        return (self.cancelled or (self._is_clean_up and not self.stopped)) and not self.ended


@dataclass(slots=True, eq=False)
class Performance:
    """One call of a step's function. `inner` has the names of the steps that it has used."""

    run: object
    name: str
    inner: list[str]
    in_transaction: bool = False
    writers: dict[str, Any] = field(default_factory=dict)


current_step: ContextVar[Performance | None] = ContextVar("runnerq.step", default=None)
current_strand: ContextVar[Strand | None] = ContextVar("runnerq.strand", default=None)
