"""Comparing a value with what comes back: by equality, and then by all that equality overlooks."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from runnerq.activities.payloads.parts import ABSENT, SCALARS, SEQUENCES, SETS, fields_of, leaves_of
from runnerq.activities.payloads.traits import Traits
from runnerq.activities.payloads.unset import untouched_fields
from runnerq.data.frozen import FrozenStrings

MASKED = "is a secret, of which only the mask would be stored"
_SECRETS = (Secret, SecretStr, SecretBytes)
_BASE64 = (
    "is a Base64Bytes, which its class decodes on construction, so raw bytes given to it are "
    "corrupted before they are stored: see 'Binary data' in docs/payloads.md"
)

Path = tuple[str | int, ...]
_Pair = tuple[Path, Any, Any]


class Change(NamedTuple):
    """Where a value differs after its journey, and how."""

    path: Path
    what: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path)) or 'value'} {self.what}"


def equal(sent: Any, back: Any) -> bool:
    """Equality, but for an untyped tuple, which comes back as a list."""
    try:
        if sent == back:
            return True
    except Exception:
        return False
    if isinstance(sent, list | tuple) and type(back) in (list, type(sent)):
        return len(sent) == len(back) and all(map(equal, sent, back))
    if isinstance(sent, dict) and isinstance(back, dict):
        return sent.keys() == back.keys() and all(equal(sent[key], back[key]) for key in sent)
    if isinstance(sent, datetime) and isinstance(back, datetime) and sent.tzinfo and back.tzinfo:
        # In the hour when its clocks go back, a zoned time equals no time in any other zone.
        return sent.astimezone(UTC) == back.astimezone(UTC)
    if type(sent) is not type(back):
        return False
    if isinstance(sent, BaseModel):
        private_kept = sent.__pydantic_private__ == back.__pydantic_private__
        return private_kept and equal(dict(sent), dict(back))
    return dataclasses.is_dataclass(sent) and all(
        equal(getattr(sent, each.name), getattr(back, each.name))
        for each in dataclasses.fields(sent)
    )


class Comparison:
    """Goes through both values part by part, and asks only the leaves whether they are equal."""

    def __init__(self, traits: Traits) -> None:
        self._traits = traits
        self._found: list[Change] = []

    def changes(self, sent: Any, back: Any) -> list[Change]:
        waiting: deque[_Pair] = deque([((), sent, back)])
        seen = {}  # a validator may restore a circle
        while waiting:
            path, sent, back = waiting.popleft()
            if sent is back or (type(sent) is type(back) in SCALARS and sent == back):
                continue
            if (id(sent), id(back)) not in seen:
                seen[id(sent), id(back)] = (sent, back)
                waiting += self._compare(path, sent, back)
        return self._found

    def _compare(self, path: Path, sent: Any, back: Any) -> Iterator[_Pair]:
        """Notes what differs at this level, and gives the pairs of parts."""
        if type(sent) is not type(back) and not self._is_expected(sent, back):
            arrives = "nothing" if back is ABSENT else type(back).__name__
            self._note(
                path, sent, back, f"is of type {type(sent).__name__} and arrives as {arrives}"
            )
        elif isinstance(sent, SEQUENCES) and len(sent) == len(back):
            if getattr(sent, "maxlen", None) != getattr(back, "maxlen", None):
                self._found.append(Change(path, "loses its maxlen"))
            yield from (((*path, n), *pair) for n, pair in enumerate(zip(sent, back, strict=True)))
        elif isinstance(sent, (Mapping, *SETS)) and set(sent) == set(back):
            yield from self._members(path, sent, back)
        elif (fields := fields_of(sent)) is not None:
            yield from self._fields(path, sent, back, fields)
        elif fault := _leaf_fault(sent, back):
            self._note(path, sent, back, fault)

    def _is_expected(self, sent: Any, back: Any) -> bool:
        """The changes of type that the manual promises."""
        kind = type(sent)
        if kind in self._traits.alternatives:
            return False
        if isinstance(sent, Enum):
            return isinstance(sent, str) and type(back) is str
        is_uuid = isinstance(sent, UUID) and type(back) is UUID  # a driver has its own subclass
        return is_uuid or (kind, type(back)) in ((tuple, list), (int, float), (FrozenStrings, dict))

    def _members(self, path: Path, sent: Any, back: Any) -> Iterator[_Pair]:
        twins = {key: key for key in back}
        for key in sent:
            place = (*path, self._shown(key))
            yield place, key, twins[key]
            if isinstance(sent, Mapping):
                yield place, sent[key], back[key]

    def _fields(self, path: Path, sent: Any, back: Any, fields: dict[str, Any]) -> Iterator[_Pair]:
        arrived = fields_of(back) or {}
        kind = type(sent)
        for name in getattr(sent, "__dict__", {}).keys() - fields.keys():
            if not hasattr(kind, name) and not hasattr(back, name):  # a cached property is no loss
                self._found.append(Change((*path, name), "is not a field, and is not stored"))
        for name in self._traits.base64.get(kind, ()):
            if fields[name]:
                self._found.append(Change((*path, name), _BASE64))
        if isinstance(sent, BaseModel):
            for name in untouched_fields(sent, self._traits.tags):
                if name in back.model_fields_set:
                    self._found.append(Change((*path, name), "is unset, and arrives as set"))
            for name, part in (sent.__pydantic_private__ or {}).items():
                yield (*path, name), part, back.__pydantic_private__.get(name, ABSENT)
        for name, part in fields.items():
            yield (*path, self._shown(name)), part, arrived.get(name, ABSENT)

    def _shown(self, key: Any) -> str:
        return key if type(key) is str and self._traits.declares(key) else "*"

    def _note(self, path: Path, sent: Any, back: Any, what: str) -> None:
        self._found.append(Change(path, MASKED if _is_masked(sent, back) else what))


def _leaf_fault(sent: Any, back: Any) -> str | None:
    if isinstance(sent, datetime | time):
        # A zone with one offset for all time says so when it is asked about no time at all.
        if sent.tzinfo and sent.tzinfo.utcoffset(None) is None:
            return "loses its time zone's rules, and keeps only the offset"
        if sent.utcoffset() != back.utcoffset() or (sent.fold and not sent.tzinfo):
            return "arrives with another offset or fold"
    if not equal(sent, back) or (isinstance(sent, Decimal) and str(sent) != str(back)):
        return "arrives with another value"
    return None


def _is_masked(sent: Any, back: Any) -> bool:
    masks = {
        str(leaf).removeprefix("b'").removesuffix("'")
        for leaf in leaves_of(sent)
        if isinstance(leaf, _SECRETS) and leaf.get_secret_value()
    }
    return bool(masks) and any(_text_of(leaf) in masks for leaf in leaves_of(back))


def _text_of(leaf: Any) -> str | None:
    if isinstance(leaf, _SECRETS):
        leaf = leaf.get_secret_value()
    if isinstance(leaf, bytes):
        return leaf.decode(errors="replace")
    return leaf if isinstance(leaf, str) else None
