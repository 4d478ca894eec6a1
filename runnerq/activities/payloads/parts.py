"""Taking a value apart, by what it holds and not by what its class says of equality."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
SEQUENCES = (list, tuple, deque)
SETS = (set, frozenset)
ABSENT: Any = object()


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a model or a dataclass. None for any other value."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        return {each.name: getattr(value, each.name, ABSENT) for each in dataclasses.fields(kind)}
    if isinstance(value, BaseModel):
        held = value.__dict__
        declared = {name: held.get(name, ABSENT) for name in kind.__pydantic_fields__}
        return declared | (value.__pydantic_extra__ or {})
    return None


def parts_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """What a value holds, by position, key or field name. None if it is not made of parts."""
    if isinstance(value, SEQUENCES + SETS):
        return enumerate(value)
    held = value if isinstance(value, Mapping) else fields_of(value)
    return None if held is None else held.items()


def leaves_of(value: Any) -> Iterator[Any]:
    """All that is not made of parts, at any depth, keys included."""
    waiting, seen = [value], {}
    while waiting:
        value = waiting.pop()
        if (parts := parts_of(value)) is None:
            yield value
        elif id(value) not in seen:
            seen[id(value)] = value
            waiting += (each for part in parts for each in part)
