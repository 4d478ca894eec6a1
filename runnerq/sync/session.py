"""One process's thread, connections and async client."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from typing import Any

from runnerq.activities.handles import current_run
from runnerq.client.client import CLOSE_PATIENCE, Client
from runnerq.errors import ConfigurationError
from runnerq.runtime.errands import Errands
from runnerq.sync.loop_thread import LoopThread, Value
from runnerq.sync.streams import Stream

Connect = Callable[[AsyncExitStack], Awaitable[Client]]


class Session:
    """Connects with its first call."""

    def __init__(self, connect: Connect) -> None:
        self.thread = LoopThread()
        self._connect = connect
        self._connecting = asyncio.Lock()
        self._cleanup = AsyncExitStack()
        self._client: Client | None = None
        self._writing: set[asyncio.Task[Any]] = set()
        self._streams: set[Stream[Any]] = set()

    def call(
        self,
        work: Callable[[Client], Awaitable[Value]],
        writes: bool,
        errands: Errands | None = None,
    ) -> Value:
        async def run() -> Value:
            # A threaded handler's context names its run, which belongs to another loop.
            current_run.set(None)
            if writes and (task := asyncio.current_task()):
                self._writing.add(task)
                task.add_done_callback(self._writing.discard)
            return await work(self._client or await self._connected())

        return self.thread.call(run, errands)

    def iterate(
        self, items: AsyncGenerator[Any, None], convert: Callable[[Any], Value]
    ) -> Iterator[Value]:
        """Block for each item. Closing the iterator, or dropping it, closes `items`."""
        stream = Stream(items, self._streams)
        try:
            while self.thread.in_this_process():
                yield convert(self.call(lambda _client: stream.next(), writes=False))
            raise ConfigurationError("a stream cannot cross a fork: open it again in the child")
        except StopAsyncIteration:
            return
        finally:
            # No waiting: the garbage collector gets here on any thread, and under any lock.
            self.thread.soon(stream.stop)

    def close(self) -> None:
        self.thread.stop(self._disconnect)

    async def _connected(self) -> Client:
        async with self._connecting:
            if self._client is None:
                async with AsyncExitStack() as cleanup:
                    self._client = await self._connect(cleanup)
                    self._cleanup = cleanup.pop_all()
        return self._client

    async def _disconnect(self) -> None:
        for stream in self._streams:
            stream.stop()
        if ending := self._writing | {stream.task for stream in self._streams if stream.task}:
            await asyncio.wait(ending, timeout=CLOSE_PATIENCE)
        await self._cleanup.aclose()
