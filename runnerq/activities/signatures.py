"""What a function's signature says about the payloads that it takes and returns."""

import contextlib
import functools
import inspect
import sys
import traceback
import typing
from collections.abc import Awaitable, Callable, Coroutine
from types import FrameType, SimpleNamespace
from typing import Any

from runnerq.errors import ConfigurationError
from runnerq.runtime.callables import describe

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def takes_input(handler: Callable[..., Any]) -> bool:
    """Whether a handler is `(ctx, input)` and not `(ctx)`."""
    if callable(handler) and not (
        inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler)
    ):
        signature = inspect.signature(handler)
        if next(iter(signature.parameters), None) == "self":
            raise ConfigurationError(
                f"the handler {describe(handler)} is a method with no instance: "
                "use activity(instance.method), or worker.register(contract, instance.method)"
            )
        for arguments in (("ctx", "input"), ("ctx",)):
            try:
                signature.bind(*arguments)
            except TypeError:
                continue
            return len(arguments) == 2
    raise ConfigurationError(
        f"the handler {describe(handler)} must be a function, not a generator, that takes (ctx) or "
        "(ctx, input): put several values in one dataclass"
    )


def input_has_default(handler: Callable[..., Any]) -> bool:
    """Whether a handler that takes an input can also be called with `ctx` alone."""
    return takes_input(handler) and _accepts(inspect.signature(handler), "ctx")


def _accepts(signature: inspect.Signature, *arguments: str) -> bool:
    try:
        signature.bind(*arguments)
    except TypeError:
        return False
    return True


def input_type(handler: Callable[..., Any]) -> Any:
    if not takes_input(handler):
        return None
    parameters = [
        p for p in inspect.signature(handler).parameters.values() if p.kind in _POSITIONAL
    ]
    if len(parameters) < 2 or parameters[1].annotation is inspect.Parameter.empty:
        return Any
    return _resolve(parameters[1].annotation, _declaration(handler))


def return_type(function: Callable[..., Any]) -> Any:
    declaration = _declaration(function)
    if isinstance(declaration, type):
        return declaration
    annotation = getattr(declaration, "__annotations__", {}).get("return", Any)
    if annotation is Any:
        return Any
    resolved = _resolve(annotation, declaration)
    if typing.get_origin(resolved) in (Awaitable, Coroutine):
        resolved = (Any, *typing.get_args(resolved))[-1]
    return None if resolved is typing.NoReturn or resolved is typing.Never else resolved


def _declaration(function: Callable[..., Any]) -> Any:
    """The function that carries the annotations, beneath partials, wrappers and instances."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    if inspect.isroutine(function) or isinstance(function, type):
        return function
    return type(function).__call__


def _resolve(annotation: Any, declaration: Any) -> Any:
    if annotation is None or type(annotation) is type:
        return annotation
    module = sys.modules.get(declaration.__module__)
    names = getattr(declaration, "__globals__", vars(module) if module else {})
    try:
        holder = SimpleNamespace(__annotations__={"payload": annotation})
        local = _enclosing_names(declaration)
        return typing.get_type_hints(holder, names, local, include_extras=True)["payload"]
    except NameError as error:
        raise UnresolvedAnnotationError(
            f"an annotation of {describe(declaration)} cannot be resolved ({error}): define the "
            "type at module level and outside TYPE_CHECKING, or name it with input=, output= or "
            "returns="
        ) from None


def _enclosing_names(declaration: Any) -> dict[str, Any]:
    """The variables of the functions around a nested one, which a postponed annotation may name.

    Python keeps none for annotations, so they come from the calls under way and from the closure.
    """
    names: dict[str, Any] = {}
    if "<locals>" not in declaration.__qualname__ or not hasattr(declaration, "__code__"):
        return names
    for frame in _calls():
        encloses = declaration.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>.")
        if encloses and frame.f_globals is declaration.__globals__:
            names.update(frame.f_locals)
    cells = declaration.__closure__ or ()
    for name, cell in zip(declaration.__code__.co_freevars, cells, strict=True):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            names[name] = cell.cell_contents
    return names


def local_classes() -> dict[str, type]:
    """The classes that the calls under way have defined, which may name each other in fields."""
    return {
        name: value
        for frame in _calls()
        for name, value in frame.f_locals.items()
        if issubclass(type(value), type)
        and value.__qualname__ == f"{frame.f_code.co_qualname}.<locals>.{name}"
    }


def _calls() -> list[FrameType]:
    """Outermost first."""
    return [frame for frame, _line in traceback.walk_stack(sys._getframe(1))][::-1]


class UnresolvedAnnotationError(ConfigurationError):
    """An annotation names a type that its module does not have, or does not have yet."""
