"""What can be told about any callable, without calling it."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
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


def layers(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """A callable and then each that it wraps, all with the same instance and partial arguments."""
    yield function
    if isinstance(function, functools.partial):
        for inner in list(layers(function.func))[1:]:
            yield functools.partial(inner, *function.args, **function.keywords)
    elif inspect.ismethod(function):
        for inner in list(layers(function.__func__))[1:]:
            yield MethodType(inner, function.__self__)
    elif getattr(function, "__signature__", None) is not None:
        return  # it has said how it is called
    elif wrapped := getattr(function, "__wrapped__", None):
        yield from layers(wrapped)
    elif hasattr(call := type(function).__call__, "__wrapped__"):
        yield from list(layers(MethodType(call, function)))[1:]


def instance_of(function: Callable[..., Any]) -> Any:
    """The object or class that a callable is bound to, beneath partials and wrappers, or None."""
    if isinstance(function, functools.partial):
        return instance_of(function.func)
    if inspect.ismethod(function):
        return function.__self__
    if wrapped := getattr(function, "__wrapped__", None):
        return instance_of(wrapped)
    return None if inspect.isroutine(function) else function
