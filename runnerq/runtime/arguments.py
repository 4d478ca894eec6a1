"""Arguments on their way from a blocked thread to an event loop."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def lister(
    method: Callable[..., Any], convert: Callable[[Any], object] = lambda item: item
) -> Callable[[tuple[Any, ...], dict[str, Any]], Arguments]:
    """Makes lists of a method's iterables, since a lazy query belongs to the caller's thread."""
    signature = inspect.signature(method)
    # By annotation, because a payload may be iterable too.
    iterables = {
        parameter.name
        for parameter in signature.parameters.values()
        if re.search(r"\bIterable\b", str(parameter.annotation))
    }

    def listed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        if not iterables:
            return args, kwargs
        bound = signature.bind(None, *args, **kwargs)
        for name in iterables & bound.arguments.keys():
            value = bound.arguments[name]
            # What is no list is the method's to judge.
            if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
                bound.arguments[name] = list(map(convert, value))
        return bound.args[1:], bound.kwargs

    return listed
