"""What an adapter offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from runnerq.postgres.drivers.text import Row


class BlockingDriver(ABC):
    """A connection that blocks, and belongs to one thread."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    @abstractmethod
    def fetch(self, statement: str, *arguments: object) -> list[Row]:
        """Run any named statement."""

    @abstractmethod
    def autocommits(self) -> bool:
        """Whether the next statement would commit by itself."""


class AsyncDriver(ABC):
    """A connection that is awaited."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    @abstractmethod
    async def fetch(self, statement: str, *arguments: object) -> Sequence[Any]:
        """Run a named statement whose parameters are all text."""

    @abstractmethod
    async def autocommits(self) -> bool:
        """Whether the next statement would commit by itself."""
