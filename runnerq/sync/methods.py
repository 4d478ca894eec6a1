"""Where type checkers find the methods that `follows` adds: see the stub beside this file."""

from typing import Generic

from runnerq.activities.handles import Out_co


class ClientMethods:
    """Those of `Client`."""


class HandleMethods(Generic[Out_co]):
    """Those of `ActivityHandle`."""

    __slots__ = ()


class ScheduleMethods:
    """Those of `Schedules`."""
