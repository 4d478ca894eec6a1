"""Which of a model's unset fields to leave out, so that they arrive unset and with their values."""

import functools
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, RootModel
from pydantic.fields import FieldInfo

from runnerq.activities.payloads.parts import ABSENT, SCALARS, SETS, parts_of

_CONTAINERS = (list, dict, set, frozenset, tuple)


@functools.lru_cache(maxsize=1024)
def fixed_defaults(model: type[BaseModel], tags: frozenset[str]) -> dict[str, Any]:
    """The defaults that a reader will arrive at by itself, by field."""
    if hasattr(model, "settings_customise_sources"):  # its reader would consult another environment
        return {}
    defaults = {
        name: _fixed_default(field)
        for name, field in model.__pydantic_fields__.items()
        if not field.is_required() and not _is_tag(field, name in tags)
    }
    return {name: default for name, default in defaults.items() if default is not ABSENT}


def _is_tag(field: FieldInfo, discriminates: bool) -> bool:
    # The reader may take a union where the writer knows one member only, as with a signal.
    is_literal = get_origin(field.annotation) is Literal
    return is_literal and (discriminates or len(get_args(field.annotation)) == 1)


def _fixed_default(field: FieldInfo) -> Any:
    """Two equal answers prove nothing of a factory such as `date.today`, so it is not asked."""
    factory: Any = field.default_factory
    if factory is None:
        return field.default
    if code := getattr(factory, "__code__", None):  # `lambda: ["a"]` names nothing that can change
        fixed = not (code.co_names or code.co_freevars or code.co_argcount)
    elif isinstance(factory, type) and issubclass(factory, BaseModel):
        fixed = _is_only_defaults(factory)
    else:
        fixed = factory in _CONTAINERS
    return factory() if fixed else ABSENT


def _is_only_defaults(model: type[BaseModel]) -> bool:
    runs_code = (
        model.__pydantic_custom_init__
        or model.__pydantic_post_init__
        or model.__pydantic_decorators__.model_validators
    )
    if runs_code or not model.__pydantic_complete__:
        return False
    return fixed_defaults(model, frozenset()).keys() == model.__pydantic_fields__.keys()


def untouched_fields(model: BaseModel, tags: frozenset[str]) -> list[str]:
    """The unset fields that still hold a fixed default."""
    if isinstance(model, RootModel):
        return []
    held, given = model.__dict__, model.__pydantic_fields_set__
    return [
        name
        for name, default in fixed_defaults(type(model), tags).items()
        if name not in given and identical(held.get(name, ABSENT), default)
    ]


def identical(value: Any, default: Any) -> bool:
    """Equal in every part, and of the same classes."""
    if value is default:
        return True
    if type(value) is not type(default):
        return False
    if type(value) is list:
        return len(value) == len(default) and (not value or all(map(identical, value, default)))
    if type(value) is dict:
        return value.keys() == default.keys() and (
            not value or all(map(identical, value.values(), map(default.get, value)))
        )
    if isinstance(value, BaseModel):
        if value.__pydantic_fields_set__ != default.__pydantic_fields_set__:
            return False
        if not (value.__pydantic_extra__ or default.__pydantic_extra__) and identical(
            value.__dict__, default.__dict__
        ):
            return True
    if isinstance(value, SETS) or (parts := parts_of(value)) is None:
        return (value == default) is True
    ours, theirs = dict(parts), dict(parts_of(default) or ())
    return ours.keys() == theirs.keys() and all(identical(ours[key], theirs[key]) for key in ours)


class Omissions:
    """The serializer's options that leave out a value's untouched fields, if it has any."""

    def __init__(self, tags: frozenset[str], unwritten: Mapping[type, set[str]]) -> None:
        self._tags = tags
        self._unwritten = unwritten
        self._open: set[int] = set()
        self._some_untouched = self._some_needed = False

    def options(self, value: Any) -> dict[str, Any]:
        exclude = self._exclusions(value)
        if not self._some_untouched:
            return {}
        return {"exclude": exclude} if self._some_needed else {"exclude_unset": True}

    def _exclusions(self, value: Any) -> dict[Any, Any]:
        if id(value) in self._open or (parts := parts_of(value)) is None:
            return {}
        exclude: dict[Any, Any] = {}
        if isinstance(value, BaseModel):
            exclude = dict.fromkeys(untouched_fields(value, self._tags), True)
            unset = type(value).__pydantic_fields__.keys() - value.__pydantic_fields_set__
            self._some_untouched |= bool(exclude)
            self._some_needed |= len(unset) > len(exclude)
        unwritten = self._unwritten.get(type(value), ())
        self._open.add(id(value))
        for key, part in parts:
            if type(part) in SCALARS or key in exclude or key in unwritten:
                continue
            if (inner := self._exclusions(part)) and key != "__all__":  # pydantic's wildcard
                exclude[key] = inner
        self._open.remove(id(value))
        if isinstance(value, RootModel):
            return dict(exclude.get("root", {}))
        return {} if isinstance(value, SETS) else exclude  # a set's items have no positions
