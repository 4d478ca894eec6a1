"""What a function's signature says about the payloads that it takes and returns."""

import contextlib
import dataclasses
import functools
import inspect
import operator
import sys
import traceback
import typing
from collections.abc import Awaitable, Callable, Coroutine
from types import FrameType, SimpleNamespace, UnionType
from typing import Any

from typing_extensions import TypeIs

from runnerq.errors import ConfigurationError
from runnerq.runtime.callables import describe, instance_of, layers

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def takes_input(handler: Callable[..., Any]) -> bool:
    """Whether a handler is `(ctx, input)` and not `(ctx)`.

    A wrapper may supply arguments or drop them, so what it wraps decides only what it leaves open.
    """
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise ConfigurationError(
            f"the handler {describe(handler)} must be a function, not a generator, that takes "
            "(ctx) or (ctx, input)"
        )
    signatures = _signatures(handler) if callable(handler) else []
    if (first := _parameter(signatures, 0)) and first.name == "self":
        raise ConfigurationError(
            f"the handler {describe(handler)} is a method with no instance: "
            "use activity(instance.method), or worker.register(contract, instance.method)"
        )
    if not signatures or not _counts(signatures[0]):
        raise ConfigurationError(
            f"the handler {describe(handler)} must be a function that takes (ctx) or "
            "(ctx, input): put several values in one dataclass"
        )
    for signature in signatures:
        counts = _counts(signature)
        if len(counts) == 1:
            return counts == [2]
        if not counts:
            return len(_positional(signature)) >= 2
    return True


def input_has_default(handler: Callable[..., Any]) -> bool:
    """Whether a handler that takes an input can also be called with `ctx` alone."""
    parameter = _parameter(_signatures(handler), 1) if takes_input(handler) else None
    return parameter is not None and parameter.default is not parameter.empty


def input_type(handler: Callable[..., Any]) -> Any:
    if not takes_input(handler):
        return None
    parameter = _declared_input(handler)
    if parameter is None or parameter.annotation is parameter.empty:
        return Any
    return _resolve(parameter.annotation, handler)


def return_type(function: Callable[..., Any]) -> Any:
    declaration = _declaration(function)
    if isinstance(declaration, type):
        return declaration
    if dataclasses.is_dataclass(typing.get_origin(function)):  # as in ctx.run("box", Box[int], 1)
        return function
    annotation = getattr(declaration, "__annotations__", {}).get("return", Any)
    if annotation is Any:
        return Any
    resolved = _resolve(annotation, function)
    if typing.get_origin(resolved) in (Awaitable, Coroutine):
        resolved = (Any, *typing.get_args(resolved))[-1]
    return None if resolved is typing.NoReturn or resolved is typing.Never else resolved


def _signatures(handler: Callable[..., Any]) -> list[inspect.Signature]:
    """Of each wrapper and of the function within, outermost first."""
    signatures = []
    for layer in layers(handler):
        with contextlib.suppress(ValueError):  # one that is written in C may have none
            signatures.append(inspect.signature(layer, follow_wrapped=False))
    return signatures


def _counts(signature: inspect.Signature) -> list[int]:
    """Which of one argument and two it can be called with."""
    counts = []
    for count in (1, 2):
        with contextlib.suppress(TypeError):
            signature.bind(*range(count))
            counts.append(count)
    return counts


def _positional(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [each for each in signature.parameters.values() if each.kind in _POSITIONAL]


def _parameter(signatures: list[inspect.Signature], position: int) -> inspect.Parameter | None:
    """The outermost that has a name of its own at this position."""
    named = (each[position] for each in map(_positional, signatures) if len(each) > position)
    return next(named, None)


def _declared_input(handler: Callable[..., Any]) -> inspect.Parameter | None:
    """The innermost function's parameter for the input: `wraps` keeps only its annotations."""
    signatures = _signatures(handler)
    inner = signatures[-1]
    context, given = _parameter(signatures, 0), _parameter(signatures, 1)
    if context is None or given is None:
        return None
    candidates = _positional(inner)
    if len(candidates) == 2 and _counts(inner) and candidates[0].name != given.name:
        return candidates[1]
    if given.name in inner.parameters and inner.parameters[given.name].kind in (
        *_POSITIONAL,
        inspect.Parameter.KEYWORD_ONLY,
    ):
        return inner.parameters[given.name]
    # The wrapper has its own name for it. What it supplies, it most likely calls by the inner name.
    others = [each for each in candidates if each.name != context.name]
    if len(others) == len(candidates) > 1:
        del others[0]
    wrappers = [each.__code__ for each in list(layers(handler))[:-1] if hasattr(each, "__code__")]
    supplied = {name for code in wrappers for name in (*code.co_varnames, *code.co_freevars)}
    return min(others, key=lambda each: each.name in supplied, default=None)


def _declaration(function: Callable[..., Any]) -> Any:
    """The function that carries the annotations, beneath partials, wrappers and instances."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    if inspect.isroutine(function) or isinstance(function, type):
        return function
    return type(function).__call__


def _resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    if annotation is None or type(annotation) is type:
        return annotation
    declaration = _declaration(function)
    owner = _owner(function, declaration)
    module = sys.modules.get(declaration.__module__)
    names = getattr(declaration, "__globals__", vars(module) if module else {})
    try:
        holder = SimpleNamespace(__annotations__={"payload": annotation})
        generics = [
            *getattr(owner, "__type_params__", ()),
            *getattr(declaration, "__type_params__", ()),
        ]
        local = _enclosing_names(declaration) | {each.__name__: each for each in generics}
        resolved = typing.get_type_hints(holder, names, local, include_extras=True)["payload"]
    except NameError as error:
        raise UnresolvedAnnotationError(
            f"an annotation of {describe(declaration)} cannot be resolved ({error}): define the "
            "type at module level and outside TYPE_CHECKING, or name it with input=, output= or "
            "returns="
        ) from None
    return _concrete(resolved, owner, function)


def _owner(function: Callable[..., Any], declaration: Any) -> type | None:
    """The class that `Self` stands for in a method."""
    if (instance := instance_of(function)) is not None:
        return instance if isinstance(instance, type) else type(instance)
    found: Any = sys.modules.get(declaration.__module__)
    for name in declaration.__qualname__.split(".")[:-1]:
        found = getattr(found, name, None)
    return found if isinstance(found, type) else None


def _concrete(annotation: Any, owner: type | None, function: Callable[..., Any]) -> Any:
    """The annotation, with a type in place of each part that only a type checker can read."""
    if owner and (annotation is typing.Self or _is_own_class(annotation, function)):
        return owner
    if annotation is typing.LiteralString:
        return str
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.TypeGuard or origin is TypeIs:
        return bool
    concrete = tuple(_concrete(each, owner, function) for each in arguments)
    if all(map(operator.is_, concrete, arguments)):
        return annotation
    return functools.reduce(operator.or_, concrete) if origin is UnionType else origin[concrete]


def _is_own_class(annotation: Any, function: Callable[..., Any]) -> bool:
    """`self: T` and `cls: type[T]` are the older ways to say `Self`."""
    if not isinstance(annotation, typing.TypeVar) or instance_of(function) is None:
        return False
    declaration = _declaration(function)
    method = getattr(declaration, "__func__", declaration)
    receiver = next(iter(inspect.signature(method).parameters.values())).annotation
    spellings = (annotation, annotation.__name__, f"type[{annotation.__name__}]")
    return any(each in spellings for each in (receiver, *typing.get_args(receiver)))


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
