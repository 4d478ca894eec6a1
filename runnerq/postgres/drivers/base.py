"""What an adapter offers."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from typing import Any
from weakref import WeakValueDictionary

from runnerq.postgres.drivers.text import Row

# By event loop and connection, for as long as a step has the turn or waits for it.
_turns: WeakValueDictionary[tuple[object, int], asyncio.Lock] = WeakValueDictionary()


class BlockingDriver(ABC):
    """A connection that blocks, and belongs to one thread."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._block = ExitStack()

    @abstractmethod
    def fetch(self, statement: str, *arguments: object) -> list[Row]:
        """Run any named statement."""

    @abstractmethod
    def autocommits(self) -> bool:
        """Whether the next statement would commit by itself."""

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """The driver's own block, so that its savepoints and commit hooks work inside."""

    def resolved(self) -> object:
        """The connection itself, where a proxy stands for one in each thread."""
        return self._connection

    def is_closed(self) -> bool:
        """For good: Django and SQLAlchemy connect again by themselves."""
        return False

    def flush(self) -> None:  # noqa: B027  # only an ORM has anything to do
        """Send the changes that are being held back."""

    def begin(self) -> None:
        self._block.enter_context(self.transaction())

    def commit(self) -> None:
        self._block.close()

    def roll_back(self) -> None:
        """Does nothing unless `begin` has a transaction open."""
        self._block.__exit__(Exception, Exception(), None)


class AsyncDriver(ABC):
    """The same, for a connection that is awaited."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._block = AsyncExitStack()
        self._turn = AsyncExitStack()

    @abstractmethod
    async def fetch(self, statement: str, *arguments: object) -> Sequence[Any]:
        """Run a named statement whose parameters are all text."""

    @abstractmethod
    async def autocommits(self) -> bool:
        """Whether the next statement would commit by itself."""

    @abstractmethod
    async def in_transaction(self) -> bool: ...

    def transaction(self) -> AbstractAsyncContextManager[object]:
        block: AbstractAsyncContextManager[object] = self._connection.transaction()
        return block

    async def resolved(self) -> object:
        return self._connection

    async def is_closed(self) -> bool:
        return False

    async def flush(self) -> None:  # noqa: B027
        """Send the changes that are being held back."""

    async def take_turn(self) -> None:
        """Wait for the connection's other steps. The turn ends with a good commit or a rollback."""
        key = asyncio.get_running_loop(), id(await self.resolved())
        await self._turn.enter_async_context(_turns.setdefault(key, asyncio.Lock()))

    async def begin(self) -> None:
        await self._block.enter_async_context(self.transaction())

    async def commit(self) -> None:
        await self._commit()
        await self._turn.aclose()

    async def roll_back(self) -> None:
        async with self._turn:
            await self._roll_back()

    async def _commit(self) -> None:
        await self._block.aclose()

    async def _roll_back(self) -> None:
        await self._block.__aexit__(Exception, Exception(), None)
