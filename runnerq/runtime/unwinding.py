"""How a handler is unwound when nothing has gone wrong."""

from __future__ import annotations


class Parked(BaseException):
    """Unwinds a handler that is giving up its slot to wait. It is no error: do not catch it."""
