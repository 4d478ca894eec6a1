"""Sending debounced submits, so that none overtakes an earlier one of its type and key."""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from uuid import UUID

from runnerq.storage.batching import MAX_BATCH_BYTES, Batcher
from runnerq.storage.messages import NewActivity

MAX_BURST_ITEMS = 100

_Burst = list[NewActivity]
_Waiting = deque[tuple[NewActivity, asyncio.Future[UUID]]]


class Debouncer:
    """Keeps one burst of a key's submits under way at a time.

    A batch that is refused is sent again in parts, which race, so a burst is never divided.
    """

    def __init__(
        self, send: Callable[[list[NewActivity], bool], Awaitable[Sequence[UUID]]]
    ) -> None:
        self._send = send
        self._batcher = Batcher(self._send_bursts)
        self._waiting: dict[tuple[str, str], _Waiting] = {}
        self.tasks = self._batcher.tasks

    def add(self, new: NewActivity) -> asyncio.Future[UUID]:
        line = (new.type, json.loads(new.options)["key"])
        if line not in self._waiting:
            self._waiting[line] = deque()
            self.tasks.start(self._send_in_order(line))
        reply: asyncio.Future[UUID] = asyncio.get_running_loop().create_future()
        self._waiting[line].append((new, reply))
        return reply

    async def _send_in_order(self, line: tuple[str, str]) -> None:
        waiting = self._waiting[line]
        try:
            while waiting:
                await self._send_burst(waiting)
        finally:
            for _, reply in self._waiting.pop(line):
                reply.cancel()

    async def _send_burst(self, waiting: _Waiting) -> None:
        burst: _Burst = []
        size = 0
        for new, _ in itertools.islice(waiting, MAX_BURST_ITEMS):
            burst.append(new)
            size += len(new.input)
            if size >= MAX_BATCH_BYTES:
                break
        outcomes: Sequence[UUID | Exception]
        try:
            outcomes = await self._batcher.add(burst, size)
        except Exception as error:
            outcomes = [error] * len(burst)
        for outcome in outcomes:
            _, reply = waiting.popleft()
            if reply.done():
                continue
            if isinstance(outcome, Exception):
                reply.set_exception(outcome)
            else:
                reply.set_result(outcome)

    async def _send_bursts(self, bursts: list[_Burst], alone: bool) -> list[list[UUID]]:
        ids = iter(await self._send([new for burst in bursts for new in burst], alone))
        return [list(itertools.islice(ids, len(burst))) for burst in bursts]
