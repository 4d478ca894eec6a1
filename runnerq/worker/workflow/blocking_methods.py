"""Where type checkers find the methods that `derive` adds: see the stub beside this file."""

from typing import Generic

from runnerq.activities.handles import Out_co


class ContextMethods:
    """The durable calls of `ActivityContext`."""

    __slots__ = ()


class HandleMethods(Generic[Out_co]):
    """Those of `ActivityHandle`."""

    __slots__ = ()
