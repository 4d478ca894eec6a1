"""What can be told about any callable, without calling it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def describe(function: object) -> str:
    """A name for messages, which unlike a repr holds none of the object's data."""
    if isinstance(function, functools.partial):
        return describe(function.func)
    if inspect.ismethod(function):
        return f"{type(function.__self__).__qualname__}.{function.__name__}"
    return getattr(function, "__qualname__", type(function).__qualname__)
