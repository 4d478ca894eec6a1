"""Where in its run a durable call is made: in which branch, and inside which step."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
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
        self.stopped = False
        # On a replay, new work here waits for `follows`, and `leads` is set by new work here.
        self.follows: asyncio.Event | None = None
        self.leads: asyncio.Event | None = None
        # What a race has to put right if this loses it.
        self.open_waits: dict[str, Wait] = {}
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
        for strand in self.lineage():
            if strand.leads:
                strand.leads.set()
        for strand in self.lineage():
            if strand.follows:
                await strand.follows.wait()
        if self.is_stopped():
            raise asyncio.CancelledError

    def count_steps(self, change: int) -> None:
        for strand in self.lineage():
            strand._steps += change
            if strand.stopped:
                strand.cancel_between_steps()

    def cancel_between_steps(self) -> None:
        """A step that has begun may have had its effect, so it goes on to its checkpoint."""
        self.stopped = True
        if not self._steps:
            self.cancel()

    def cancel(self) -> None:
        """Once only, so that its clean-up may await undisturbed."""
        self.stopped = True
        if task := self.task:
            self.task = None
            task.cancel()


@dataclass(slots=True, eq=False)
class Performance:
    """One call of a step's function. `inner` has the names of the steps that it has used."""

    run: object
    name: str
    inner: list[str]
    writers: dict[str, Any] = field(default_factory=dict)


current_step: ContextVar[Performance | None] = ContextVar("runnerq.step", default=None)
current_strand: ContextVar[Strand | None] = ContextVar("runnerq.strand", default=None)
