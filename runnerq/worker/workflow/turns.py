"""The waits of a race end in the order in which they fell due, however late their run looks."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from runnerq.runtime.tasks import SETTLING_PASSES, settle
from runnerq.worker.workflow.strands import Strand


@dataclass(slots=True, eq=False)
class _Ready:
    """A wait that could end, with its branch in each race around it."""

    order: tuple[float, str]
    branches: dict[object, Strand]
    gone: asyncio.Event = field(default_factory=asyncio.Event)

    def __lt__(self, other: "_Ready") -> bool:
        return self.order < other.order


class _Line:
    """The ready waits of one race: a heap for each branch, and a heap of the branches' heads."""

    def __init__(self, race: object) -> None:
        self.branches: dict[Strand, list[_Ready]] = {}
        self._race = race
        self._heads: list[_Ready] = []

    def join(self, ready: _Ready) -> None:
        heapq.heappush(branch := self.branches.setdefault(ready.branches[self._race], []), ready)
        if branch[0] is ready:
            heapq.heappush(self._heads, ready)

    def leave(self, ready: _Ready) -> None:
        branch = self.branches[strand := ready.branches[self._race]]
        if branch[0] is ready:
            while branch and branch[0].gone.is_set():
                heapq.heappop(branch)
            if branch:
                heapq.heappush(self._heads, branch[0])
            else:
                del self.branches[strand]

    def rival_ahead_of(self, ready: _Ready) -> _Ready | None:
        own, heads = ready.branches[self._race], self._heads
        while heads and (heads[0].gone.is_set() or heads[0].branches[self._race] is own):
            heapq.heappop(heads)
        rival = heads[0] if heads and heads[0] < ready else None
        heapq.heappush(heads, self.branches[own][0])
        return rival


class Turns:
    """`look_again` has all of the run's waits look, and returns once they have."""

    def __init__(self, look_again: Callable[[], Awaitable[None]]) -> None:
        self._look_again = look_again
        self._looked: asyncio.Future[None] | None = None
        self._lines: dict[object, _Line] = {}

    @asynccontextmanager
    async def taken(self, strand: Strand, ready_at: float) -> AsyncIterator[asyncio.Event]:
        """The event is set once the wait's branch has had the time to finish."""
        branches = {racer.race: racer for racer in strand.racers()}
        ready = _Ready((ready_at, strand.path), branches)
        lines = [self._lines.setdefault(race, _Line(race)) for race in branches]
        for line in lines:
            line.join(ready)
        try:
            if self._looked is None or self._looked.done():
                self._looked = asyncio.ensure_future(self._look_again())
            await asyncio.shield(self._looked)
            await settle()
            while earlier := next(
                filter(None, (line.rival_ahead_of(ready) for line in lines)), None
            ):
                await earlier.gone.wait()
            yield ready.gone
        finally:
            self._leave(ready, SETTLING_PASSES)

    def _leave(self, ready: _Ready, passes_left: int) -> None:
        """Not at once: its branch may be about to finish, and so to win."""
        if passes_left:
            asyncio.get_running_loop().call_soon(self._leave, ready, passes_left - 1)
        else:
            ready.gone.set()
            for race in ready.branches:
                self._lines[race].leave(ready)
                if not self._lines[race].branches:
                    del self._lines[race]
