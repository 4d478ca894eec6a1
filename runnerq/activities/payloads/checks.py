"""Checks that a value has exactly its declared class, and how much JSON it makes at the least.

They run for each part of each payload, so they make no call that they can spare.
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
from runnerq.activities.payloads.unset import identical

#: Takes a value and the bytes that there is room for, and gives what room is left, at most.
Check = Callable[[Any, int], int]

_LONG = 2**64
_EXACT_AS_FLOAT = 2**53
_DEEPEST_UNTYPED = 32
_MANY = 16  # from so many items, it is cheaper to look at them all at once
_NUMBERS = {int, float}
_MOST_DAYS = 36_500
_MINUTE = timedelta(minutes=1)


class DoubtError(Exception):
    """The type, or this value of it, needs a trial."""


def check_untyped(value: Any, room: int, depth: int = 0) -> int:
    kind = type(value)
    if kind is dict:
        for key in value:
            if type(key) is not str:
                raise DoubtError
            room -= len(key)
        value = value.values()
    elif kind is not list and kind is not tuple:
        value = (value,)
    room -= 2 * (count := len(value))
    if room < 0 or depth > _DEEPEST_UNTYPED:
        raise DoubtError
    if count >= _MANY and (size := _size_of_alike(value, _NUMBERS, texts=True)) is not None:
        return room - size
    for item in value:
        kind = type(item)
        if kind is str:
            room -= len(item)
        elif kind is dict or kind is list or kind is tuple:
            room = check_untyped(item, room, depth + 1)
        elif not (
            abs(item) < _LONG if kind is int or kind is float else kind is bool or item is None
        ):
            raise DoubtError
    return room


def _size_of_alike(items: Any, numbers: set[type], *, texts: bool) -> int | None:
    """For items that are all strings, or all modest numbers. None for any others."""
    kinds = set(map(type, items))
    if texts and kinds == {str}:
        return sum(map(len, items))
    # No number is larger than this norm, which a NaN or an infinity spoils.
    return 0 if kinds <= numbers and math.hypot(*items) < _EXACT_AS_FLOAT else None


def check_untyped_dict(value: Any, room: int) -> int:
    if type(value) is not dict:
        raise DoubtError
    return check_untyped(value, room)


def check_str(value: Any, room: int) -> int:
    if type(value) is not str:
        raise DoubtError
    return room - len(value)


def check_int(value: Any, room: int) -> int:
    if type(value) is not int or abs(value) > _LONG:
        raise DoubtError
    return room


def check_float(value: Any, room: int) -> int:
    kind = type(value)
    if math.isfinite(value) if kind is float else kind is int and abs(value) < _EXACT_AS_FLOAT:
        return room
    raise DoubtError


def check_decimal(value: Any, room: int) -> int:
    if type(value) is not Decimal or not value.is_finite():
        raise DoubtError
    return room - len(str(value))


def check_datetime(value: Any, room: int) -> int:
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


def check_timedelta(value: Any, room: int) -> int:
    if type(value) is not timedelta or abs(value.days) > _MOST_DAYS:
        raise DoubtError
    return room - 4


def _instance(kind: type) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not kind:
            raise DoubtError
        return room - 4

    return check


LEAVES: dict[str, Check] = {
    "any": check_untyped,
    "str": check_str,
    "int": check_int,
    "float": check_float,
    "decimal": check_decimal,
    "datetime": check_datetime,
    "timedelta": check_timedelta,
    "bool": _instance(bool),
    "none": _instance(type(None)),
    "date": _instance(date),
    "uuid": _instance(UUID),
}


def one_of_check(members: list[Any]) -> Check:
    kinds, allowed = set(map(type, members)), set(members)

    def check(value: Any, room: int) -> int:
        if type(value) not in kinds or value not in allowed:
            raise DoubtError
        return room - 4

    return check


def by_class_check(checks: dict[type, Check]) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) not in checks:
            raise DoubtError
        return checks[type(value)](value, room)

    return check


def nullable_check(inner: Check) -> Check:
    return lambda value, room: room if value is None else inner(value, room)


def tuple_check(checks: list[Check]) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not tuple or len(value) != len(checks) or room < 0:
            raise DoubtError
        for inner, item in zip(checks, value, strict=True):
            room = inner(item, room - 2)
        return room

    return check


def items_check(kind: type[Any], inner: Check) -> Check:
    numbers: set[type] = (
        {int}
        if inner is check_int
        else _NUMBERS
        if inner in (check_float, check_untyped)
        else set()
    )
    texts = inner in (check_str, check_untyped)
    many = _MANY if numbers or texts else math.inf

    def check(value: Any, room: int) -> int:
        if type(value) is not kind or (room := room - 2 * len(value)) < 0:
            raise DoubtError
        if len(value) >= many and (size := _size_of_alike(value, numbers, texts=texts)) is not None:
            return room - size
        for item in value:
            room = inner(item, room)
        return room

    return check


def dict_check(inner: Check) -> Check:
    def check(value: Any, room: int) -> int:
        if type(value) is not dict or (room := room - 4 * len(value)) < 0:
            raise DoubtError
        for key, item in value.items():
            if type(key) is not str:
                raise DoubtError
            room = inner(item, room - len(key))
        return room

    return check


def typed_dict_check(checks: dict[str, Check]) -> Check:
    names = sum(map(len, checks))

    def check(value: Any, room: int) -> int:
        if type(value) is not dict or value.keys() != checks.keys() or room < 0:
            raise DoubtError
        for name, item in value.items():
            room = checks[name](item, room)
        return room - names

    return check


def dataclass_check(kind: type, checks: dict[str, Check]) -> Check:
    fields, names = tuple(checks.items()), sum(map(len, checks))
    has_dict = bool(kind.__dictoffset__)

    def check(value: Any, room: int) -> int:
        if type(value) is not kind or (has_dict and len(value.__dict__) > len(fields)) or room < 0:
            raise DoubtError
        for name, inner in fields:
            room = inner(getattr(value, name, ABSENT), room)
        return room - names

    return check


def model_check(kind: type[BaseModel], checks: dict[str, Check], defaults: dict[str, Any]) -> Check:
    fields = tuple((name, inner, defaults.get(name, ABSENT)) for name, inner in checks.items())
    required = {name for name, field in kind.__pydantic_fields__.items() if field.is_required()}
    names = sum(map(len, checks))

    def check(value: Any, room: int) -> int:
        if type(value) is not kind or len(held := value.__dict__) != len(fields) or room < 0:
            raise DoubtError
        given = value.__pydantic_fields_set__
        for name, inner, default in fields:
            item = held.get(name, ABSENT)
            if name in given or (default is ABSENT and name not in required):
                if inner is check_str and type(item) is str:
                    room -= len(item)
                else:
                    room = inner(item, room)
            elif item is not default and (default is ABSENT or not identical(item, default)):
                raise DoubtError
        return room - names

    return check
