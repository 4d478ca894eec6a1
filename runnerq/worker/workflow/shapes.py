"""What a step's function is: how it is called, and what it returns."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from runnerq.activities import signatures
from runnerq.activities.definition import Activity
from runnerq.activities.payloads import Codec, codec_for
from runnerq.errors import ConfigurationError, WorkflowError
from runnerq.runtime.callables import is_async

FROM_FUNCTION: Any = object()


class Shape(NamedTuple):
    """The codec of a function's value, and whether calling it gives a coroutine."""

    codec: Codec
    is_async: bool


# Inspecting a function is a fifth of what a step costs its worker.
_KNOWN: WeakKeyDictionary[Callable[..., Any], Shape] = WeakKeyDictionary()


def shape_of(name: str, function: Callable[..., Any], returns: Any) -> Shape:
    lasts = returns is FROM_FUNCTION and type(function) is FunctionType
    if lasts and (known := _KNOWN.get(function)):
        return known
    shape = Shape(_codec(name, function, returns), is_async(function))
    if lasts:
        _KNOWN[function] = shape
    return shape


def _codec(name: str, function: Callable[..., Any], returns: Any) -> Codec:
    if isinstance(function, Activity):
        raise WorkflowError(
            f"step {name!r} needs a function, not the activity {function.name!r}: "
            f"make it a child with ctx.spawn(activity, input, step={name!r})"
        )
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise WorkflowError(
            f"step {name!r} needs the function itself, then its arguments: "
            f"ctx.run({name!r}, charge, order), not ctx.run({name!r}, charge(order))"
        )
    if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
        raise WorkflowError(
            f"step {name!r} needs a function that returns a value, not a generator: loop over it "
            "in one, and hand each item to ctx.emit"
        )
    try:
        return codec_for(signatures.return_type(function) if returns is FROM_FUNCTION else returns)
    except ConfigurationError as error:
        raise WorkflowError(f"step {name!r}: {error}") from error
