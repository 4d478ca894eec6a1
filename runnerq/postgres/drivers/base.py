"""What an adapter offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from typing import Any

from runnerq.postgres.drivers.text import Row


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

    async def is_closed(self) -> bool:
        return False

    async def flush(self) -> None:  # noqa: B027
        """Send the changes that are being held back."""

    async def begin(self) -> None:
        await self._block.enter_async_context(self.transaction())

    async def commit(self) -> None:
        await self._block.aclose()

    async def roll_back(self) -> None:
        await self._block.__aexit__(Exception, Exception(), None)
