"""Quick walks through a value that has exactly its declared classes, past all that holds none."""

from collections.abc import Iterable
from typing import Any


class Layout:
    """For each class of a type, the fields that can hold classes, and those with fixed defaults."""

    def __init__(self) -> None:
        self._classes: dict[type, tuple[tuple[str, ...], frozenset[str]]] = {}
        self.has_fixed_defaults = False

    def add(self, kind: type, holders: Iterable[str], fixed: Iterable[str] = ()) -> None:
        self._classes[kind] = (tuple(holders), frozenset(fixed))
        self.has_fixed_defaults |= bool(fixed)

    def exclusions(self, value: Any) -> Any:
        """The serializer's `exclude` for the unset fields whose defaults are fixed."""
        if known := self._classes.get(type(value)):
            holders, fixed = known
            unset = fixed and fixed - value.__pydantic_fields_set__
            if not holders:
                return unset
            exclude = dict.fromkeys(unset, True)
            for name in holders:
                if name not in unset and (inner := self.exclusions(getattr(value, name))):
                    exclude[name] = inner
            return exclude
        exclude = {key: inner for key, item in _items(value) if (inner := self.exclusions(item))}
        if "__all__" in exclude:
            raise ValueError("pydantic would take this key for a wildcard")
        return exclude

    def classes(self, value: Any) -> list[Any]:
        """The value's class, followed by its parts' own lists."""
        if known := self._classes.get(type(value)):
            return [type(value), *(self.classes(getattr(value, name)) for name in known[0])]
        return [type(value), *(self.classes(item) for _key, item in _items(value))]


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    if type(value) is dict:
        return value.items()
    return enumerate(value) if type(value) in (list, tuple) else ()
