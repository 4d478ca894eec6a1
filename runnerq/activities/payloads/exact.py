"""The short way for usual payloads: a check, built once for a type, that a value needs no trial.

A value whose every part has exactly its declared class, in a type that runs no code of the user's,
comes back as it went. Seeing that costs less than reading it back, and bounds its size on the way.
If the type has validators, it is read back too, and must pass again and give the same JSON.
Whatever is not listed here is in doubt, and gets the trial.
"""

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import TzInfo

from runnerq.activities.payloads.parts import ABSENT
from runnerq.activities.payloads.traits import Node, Traits
from runnerq.activities.payloads.unset import fixed_defaults

#: Takes a value and the bytes that there is room for, and gives what room is left, at most.
Check = Callable[[Any, int], int]

_ANY: Node = {"type": "any"}
_LONG = 2**64
_EXACT_AS_FLOAT = 2**53
_DEEPEST_UNTYPED = 32
_EMPTY: tuple[Any, ...] = ([], {})
_MINUTE = timedelta(minutes=1)
_LIMITS = {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "strict"}
_LIMITS |= {"max_digits", "decimal_places", "version", "tz_constraint"}
# Of all the keys that a node of the schema may have, those known to change no value.
_HARMLESS = {
    *("type", "ref", "metadata", "schema", "schema_ref", "definitions", "items_schema", "choices"),
    *("keys_schema", "values_schema", "cls", "fields", "computed_fields", "config", "frozen"),
    *("default", "default_factory", "default_factory_takes_data", "name", "kw_only", "slots"),
    *("init", "required", "total", "model_name", "dataclass_name", "generic_origin", "members"),
    *("sub_type", "expected", "validation_alias", "serialization_alias", "microseconds_precision"),
    *("title", "validate_by_name", "validate_by_alias", "serialize_by_alias", "from_attributes"),
    *("hide_input_in_errors", "extra_fields_behavior", "extra_behavior", "variadic_item_index"),
}


class DoubtError(Exception):
    """The type, or this value of it, needs a trial."""


class Exactness:
    """A type's `check`, which is None if all of its values are in doubt."""

    def __init__(self, schema: Any, traits: Traits) -> None:
        self._traits = traits
        self._open: set[str] = set()
        #: Whether the type has limits, such as `gt=0`, that only its validator knows how to check.
        self.has_limits = False
        #: Whether reading it runs code of the user's, which could change it.
        self.has_validators = False
        #: Whether a model has a default that must be stored although its field is unset.
        self.stores_defaults = False
        self.check: Check | None
        try:
            self.check = self._build(schema)
        except DoubtError:
            self.check = None

    def _build(self, node: Node) -> Check:
        node = self._vetted(node)
        match node["type"]:
            case "definitions" | "default":
                return self._build(node["schema"])
            case "definition-ref":
                return self._referred(node)
            case "nullable":
                return _nullable(self._build(node["schema"]))
            case "list" | "tuple" | "set" | "frozenset" | "dict":
                return self._container(node)
            case "dataclass" | "model" | "typed-dict":
                return self._record(node)
        return self._leaf(node)

    def _container(self, node: Node) -> Check:
        items = node.get("items_schema") or node.get("values_schema") or _ANY
        match node["type"]:
            case "list":
                return _items(list, self._build(items))
            case "tuple":
                checks = list(map(self._build, node["items_schema"]))
                if "variadic_item_index" not in node:
                    return _tuple(checks)
                _require(len(checks) == 1)
                return _items(tuple, checks[0])
            case "dict":
                _require(self._build(node.get("keys_schema", _ANY)) in (_str, _untyped))
                inner = self._build(items)
                return _untyped_dict if inner is _untyped else _dict(inner)
        _require(items["type"] in ("str", "int", "uuid"))
        return _items(set if node["type"] == "set" else frozenset, self._build(items))

    def _leaf(self, node: Node) -> Check:
        match node["type"]:
            case "enum":
                _require(all(type(member.value) in (str, int) for member in node["members"]))
                return _one_of(node["members"])
            case "literal":
                _require(all(type(each) is str for each in node["expected"]))
                return _one_of(node["expected"])
            case "union":
                _require(all(isinstance(choice, dict) for choice in node["choices"]))
                _require({*map(self._build, node["choices"])} == {_int, _str})
                return lambda value, room: (_str if type(value) is str else _int)(value, room)
        _require(node["type"] in _LEAVES)
        return _LEAVES[node["type"]]

    def _vetted(self, node: Node) -> Node:
        """The node beneath its validators, if nothing else about it can change a value."""
        if node["type"] in ("function-before", "function-after", "function-wrap"):
            _require("serialization" not in node)
            self.has_validators = True
            return self._vetted(node["schema"])
        settings = {**node, **node.get("config", {})}
        if node["type"] == "dataclass":
            self.has_validators |= settings.pop("post_init", False)
        unknown = {key for key in settings.keys() - _HARMLESS if settings[key] is not False}
        _require(unknown <= _LIMITS and settings.get("init", True))
        extras = (settings.get("extra_fields_behavior"), settings.get("extra_behavior"))
        _require("allow" not in extras)
        self.has_limits |= bool(unknown)
        return node

    def _referred(self, node: Node) -> Check:
        _require(node["schema_ref"] not in self._open)  # a recursive type has no bound on its depth
        self._open.add(node["schema_ref"])
        check = self._build(self._traits.resolved(node))
        self._open.remove(node["schema_ref"])
        return check

    def _record(self, node: Node) -> Check:
        holder = self._vetted(node.get("schema", node))
        _require(holder["type"] in ("dataclass-args", "model-fields", "typed-dict"))
        fields = holder["fields"]
        if isinstance(fields, list):
            fields = {field["name"]: field for field in fields}
        for name, field in fields.items():
            self._vetted(field)
            alias = field.get("validation_alias", name)
            _require(isinstance(alias, str) and (alias == name or alias not in fields))
        checks = {name: self._build(field["schema"]) for name, field in fields.items()}
        if node["type"] == "typed-dict":
            return _typed_dict(checks)
        if node["type"] == "dataclass":
            return _dataclass(node["cls"], checks)
        defaults = fixed_defaults(node["cls"], self._traits.tags)
        optional = sum(field["schema"]["type"] == "default" for field in fields.values())
        self.stores_defaults |= optional > len(defaults)
        return _model(node["cls"], checks, defaults)


def _require(condition: object) -> None:
    if not condition:
        raise DoubtError


# What follows runs for each part of each payload, so it makes no call that it can spare.


def _untyped(value: Any, room: int, depth: int = 0) -> int:
    kind = type(value)
    if kind is dict:
        for key in value:
            if type(key) is not str:
                raise DoubtError
            room -= len(key)
        value = value.values()
    elif kind is not list and kind is not tuple:
        value = (value,)
    room -= 2 * len(value)
    if room < 0 or depth > _DEEPEST_UNTYPED:
        raise DoubtError
    for item in value:
        kind = type(item)
        if kind is str:
            room -= len(item)
        elif kind is dict or kind is list or kind is tuple:
            room = _untyped(item, room, depth + 1)
        elif not (
            abs(item) < _LONG if kind is int or kind is float else kind is bool or item is None
        ):
            raise DoubtError
    return room


def _untyped_dict(value: Any, room: int) -> int:
    if type(value) is not dict:
        raise DoubtError
    return _untyped(value, room)


def _str(value: Any, room: int) -> int:
    if type(value) is not str:
        raise DoubtError
    return room - len(value)


def _int(value: Any, room: int) -> int:
    if type(value) is not int or abs(value) > _LONG:
        raise DoubtError
    return room


def _float(value: Any, room: int) -> int:
    kind = type(value)
    if math.isfinite(value) if kind is float else kind is int and abs(value) < _EXACT_AS_FLOAT:
        return room
    raise DoubtError


def _decimal(value: Any, room: int) -> int:
    if type(value) is not Decimal or not value.is_finite():
        raise DoubtError
    return room - len(str(value))


def _datetime(value: Any, room: int) -> int:
    if type(value) is not datetime or value.fold:
        raise DoubtError
    zone: Any = value.tzinfo
    if (
        zone is not None
        and zone is not UTC
        and (type(zone) not in (timezone, TzInfo) or zone.utcoffset(None) % _MINUTE)
    ):
        raise DoubtError
    return room - 20


def _instance(kind: type) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not kind:
            raise DoubtError
        return room - 4

    return check


_LEAVES: dict[str, Check] = {
    "any": _untyped,
    "str": _str,
    "int": _int,
    "float": _float,
    "decimal": _decimal,
    "datetime": _datetime,
    "bool": _instance(bool),
    "none": _instance(type(None)),
    "date": _instance(date),
    "uuid": _instance(UUID),
}


def _one_of(members: list[Any]) -> Check:
    kinds, allowed = set(map(type, members)), set(members)

    def check(value: Any, room: int) -> int:
        if type(value) not in kinds or value not in allowed:
            raise DoubtError
        return room - 4

    return check


def _nullable(inner: Check) -> Check:
    return lambda value, room: room if value is None else inner(value, room)


def _tuple(checks: list[Check]) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not tuple or len(value) != len(checks) or room < 0:
            raise DoubtError
        for inner, item in zip(checks, value, strict=True):
            room = inner(item, room - 2)
        return room

    return check


def _items(kind: type[Any], inner: Check) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not kind or (room := room - 2 * len(value)) < 0:
            raise DoubtError
        for item in value:
            room = inner(item, room)
        return room

    return check


def _dict(inner: Check) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not dict or (room := room - 4 * len(value)) < 0:
            raise DoubtError
        for key, item in value.items():
            if type(key) is not str:
                raise DoubtError
            room = inner(item, room - len(key))
        return room

    return check


def _typed_dict(checks: dict[str, Check]) -> Check:
    names = sum(map(len, checks))

    def check(value: Any, room: int) -> int:
        if type(value) is not dict or value.keys() != checks.keys() or room < 0:
            raise DoubtError
        for name, item in value.items():
            room = checks[name](item, room)
        return room - names

    return check


def _dataclass(kind: type, checks: dict[str, Check]) -> Check:
    fields, names = tuple(checks.items()), sum(map(len, checks))
    has_dict = bool(kind.__dictoffset__)

    def check(value: Any, room: int) -> int:
        if type(value) is not kind or (has_dict and len(value.__dict__) > len(fields)) or room < 0:
            raise DoubtError
        for name, inner in fields:
            room = inner(getattr(value, name, ABSENT), room)
        return room - names

    return check


def _model(kind: type[BaseModel], checks: dict[str, Check], defaults: dict[str, Any]) -> Check:
    fields = tuple((name, inner, defaults.get(name, ABSENT)) for name, inner in checks.items())
    required = {name for name, field in kind.__pydantic_fields__.items() if field.is_required()}

    def check(value: Any, room: int) -> int:
        if type(value) is not kind or len(held := value.__dict__) != len(fields) or room < 0:
            raise DoubtError
        given = value.__pydantic_fields_set__
        for name, inner, default in fields:
            item = held.get(name, ABSENT)
            if name in given or (default is ABSENT and name not in required):
                room = inner(item, room - len(name))
            elif item is not default and not (default in _EMPTY and item == default):
                raise DoubtError
        return room

    return check
