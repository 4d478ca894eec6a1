"""The waits of a race end in the order in which they fell due, however late their run looks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from runnerq.runtime.tasks import SETTLING_PASSES, settle
from runnerq.worker.workflow.strands import Strand


class _Ready(NamedTuple):
    """A wait that could end, with its branch in each race around it."""

    order: tuple[float, str]
    branches: dict[object, Strand]
    gone: asyncio.Event

    def gives_way_to(self, other: "_Ready") -> bool:
        return other.order < self.order and any(
            other.branches.get(race, strand) is not strand for race, strand in self.branches.items()
        )


class Turns:
    """`look_again` has all of the run's waits look, and returns once they have."""

    def __init__(self, look_again: Callable[[], Awaitable[None]]) -> None:
        self._look_again = look_again
        self._looked: asyncio.Future[None] | None = None
        self._ready: list[_Ready] = []

    @asynccontextmanager
    async def taken(self, strand: Strand, ready_at: float) -> AsyncIterator[asyncio.Event]:
        """The event is set once the wait's branch has had the time to finish."""
        branches = {racer.race: racer for racer in strand.racers()}
        ready = _Ready((ready_at, strand.path), branches, asyncio.Event())
        self._ready.append(ready)
        try:
            if self._looked is None or self._looked.done():
                self._looked = asyncio.ensure_future(self._look_again())
            await asyncio.shield(self._looked)
            await settle()
            while earlier := next(filter(ready.gives_way_to, self._ready), None):
                await earlier.gone.wait()
            yield ready.gone
        finally:
            self._leave(ready, SETTLING_PASSES)

    def _leave(self, ready: _Ready, passes_left: int) -> None:
        """Not at once: its branch may be about to finish, and so to win."""
        if passes_left:
            asyncio.get_running_loop().call_soon(self._leave, ready, passes_left - 1)
        else:
            self._ready.remove(ready)
            ready.gone.set()
