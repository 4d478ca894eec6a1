"""An async generator that separate calls take their items from."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


class Stream(Generic[Item]):
    """Runs it in a single task, which its timeouts and context need, and never reads ahead."""

    def __init__(self, items: AsyncGenerator[Item, None], running: "set[Stream[Any]]") -> None:
        self.task: asyncio.Task[None] | None = None
        self._items = items
        self._running = running
        self._requests: asyncio.Queue[asyncio.Future[Item]] = asyncio.Queue()

    async def next(self) -> Item:
        if self.task is None:
            self.task = asyncio.create_task(self._answer())
            self._running.add(self)
            self.task.add_done_callback(lambda _: self._running.discard(self))
        request: asyncio.Future[Item] = asyncio.Future()
        self._requests.put_nowait(request)
        either: list[asyncio.Future[Any]] = [request, self.task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if request.done():
            return request.result()
        self.task.result()  # raises what the generator raised
        raise StopAsyncIteration

    def stop(self) -> None:
        # Once only, or the generator's own cleanup would be cut short.
        if self.task and not self.task.cancelling():
            self.task.cancel()

    async def _answer(self) -> None:
        async with aclosing(self._items):
            request = await self._requests.get()
            async for item in self._items:
                request.set_result(item)
                request = await self._requests.get()
