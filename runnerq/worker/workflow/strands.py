"""The branches of `ctx.gather` and `ctx.race`, as the durable calls inside them see them."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

from runnerq.storage.messages import Wait


class Strand:
    """One branch. What happens in it counts for the branches around it too."""

    def __init__(self, run: object, parent: Strand | None, path: str, race: object = None) -> None:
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
        self._steps = 0

    def lineage(self) -> Iterator[Strand]:
        strand: Strand | None = self
        while strand:
            yield strand
            strand = strand.parent

    def racers(self) -> list[Strand]:
        return [strand for strand in self.lineage() if strand.race]

    async def may_begin(self) -> None:
        """Comes before each durable call that has no record."""
        for strand in self.lineage():
            if strand.leads:
                strand.leads.set()
        for strand in self.lineage():
            if strand.follows:
                await strand.follows.wait()
        if any(strand.stopped for strand in self.lineage()):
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


current_strand: ContextVar[Strand | None] = ContextVar("runnerq.strand", default=None)
