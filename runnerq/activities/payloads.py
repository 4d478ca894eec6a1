"""Payloads to and from JSON. A value comes back equal or is refused; no message quotes one."""

import dataclasses
import functools
import re
from collections.abc import Hashable
from datetime import UTC, datetime
from types import GenericAlias
from typing import Any
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json

from runnerq.activities.signatures import UnresolvedAnnotationError, local_classes
from runnerq.data.failures import storable
from runnerq.errors import ConfigurationError, SerializationError

SERIALIZATION = "json-v1"
# pydantic lists all of a value's problems or none, and listing a million would stall the loop.
MAX_PROBLEMS_READ = 10_000
_words = re.compile(r"\w+").findall
_NEVER_STORED = (
    "NaN, infinity, secrets, lone surrogates and nesting over 200 deep cannot be stored, and "
    "untyped data can hold only strings as keys and plain JSON as values"
)


class Codec:
    """Stores the values of one type."""

    def __init__(self, annotation: Any) -> None:
        self._name = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        self._only_none = annotation is None or annotation is type(None)
        self._plain_none = self._only_none or annotation is Any
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            if not adapter.pydantic_complete:
                adapter.rebuild(_types_namespace=local_classes())
        except NameError as error:
            raise UnresolvedAnnotationError(
                f"a field of {self._name} has the type {error.name!r}, which cannot be resolved: "
                "define it at module level and outside TYPE_CHECKING"
            ) from None
        except (PydanticUserError, TypeError) as error:
            raise ConfigurationError(
                f"{self._name} cannot be a payload type, because pydantic cannot store it as JSON: "
                "use a dataclass, a pydantic model, a TypedDict (from typing_extensions before "
                "Python 3.12) or plain JSON types"
            ) from error
        self._schema = adapter.core_schema
        self._to_json = adapter.serializer.to_json
        self._from_json = adapter.validator.validate_json

    def encode(self, value: Any, what: str, max_bytes: int) -> str:
        if value is None and self._plain_none:
            return "null"
        if self._only_none:
            raise SerializationError(
                f"{what} is of type {type(value).__name__}, but none is declared: leave it out, "
                "or declare its real type (a handler with an input takes `ctx` first)"
            )
        data = self._dump(value, what, max_bytes, by_alias=False)
        try:
            return self._verified(value, data, what)
        except SerializationError:
            # A model with an `__init__` or a validator of its own may know only its aliases.
            aliased = self._dump(value, what, max_bytes, by_alias=True)
            if aliased == data:
                raise
        return self._verified(value, aliased, what)

    def decode(self, data: str | bytes, what: str) -> Any:
        try:
            return self._from_json(data, by_alias=True, by_name=True)
        except ValidationError as error:
            problems = _problems(error, self._declared)
        except Exception as error:
            problems = f"its validator raised {type(error).__name__}"
        raise SerializationError(f"{what} does not fit {self._name}: {problems}")

    @functools.cached_property
    def _declared(self) -> frozenset[str]:
        """The words of the type's definition, which unlike a dict's keys are no part of a value."""
        return frozenset(_words(repr(self._schema)))

    def _dump(self, value: Any, what: str, max_bytes: int, *, by_alias: bool) -> bytes:
        try:
            data = self._to_json(value, by_alias=by_alias, round_trip=True, warnings=False)
        except Exception as error:
            raise SerializationError(
                f"{what} cannot be stored as JSON ({storable(str(error), 300)}). {_NEVER_STORED}"
            ) from None
        if len(data) > max_bytes:
            raise SerializationError(
                f"{what} is {len(data)} bytes of JSON, over the limit of {max_bytes} "
                "(max_payload_bytes): store it elsewhere and pass a reference"
            )
        return data

    def _verified(self, value: Any, data: bytes, what: str) -> str:
        # pydantic turns NaN into null and a secret into asterisks without a word, so look.
        try:
            back = self.decode(data, what)
        except SerializationError as error:
            if value is None:
                raise SerializationError(
                    f"{what} is missing or None, which does not fit {self._name}: "
                    "give a value, or add `| None` to the type"
                ) from None
            raise SerializationError(f"{error}. {_NEVER_STORED}") from None
        text = data.decode()
        if not _same(value, back) or ("Infinity" in text and not _is_standard_json(text)):
            raise SerializationError(
                f"{what} would not come back equal from JSON as {self._name}: pass a value of that "
                f"type, or declare its real type (as an annotation, input=, output= or returns=), "
                f"or put it in a dataclass. {_NEVER_STORED}"
            )
        return text


def codec_for(annotation: Any) -> Codec:
    # The repr is in the key because `A | B` equals `B | A`, yet they decode differently.
    if isinstance(annotation, type):
        return _cached_codec(annotation, "")
    try:
        return _cached_codec(annotation, repr(annotation))
    except TypeError:
        return Codec(annotation)


def codec_of(value: Any) -> Codec:
    """For a value that has no declared type: its class, and its items' if they share one."""
    kind: Any = _public_class(value)
    if kind in (list, dict):
        classes = set(map(_public_class, value.values() if kind is dict else value))
        if len(classes) == 1:
            kind = GenericAlias(kind, (str, *classes) if kind is dict else (*classes,))
    try:
        return codec_for(kind)
    except ConfigurationError:
        return codec_for(Any)  # which refuses it as a payload, naming its type


def _public_class(value: Any) -> type:
    return UUID if isinstance(value, UUID) else type(value)  # a driver has its own subclass


@functools.lru_cache(maxsize=1024)
def _cached_codec(annotation: Hashable, _spelling: str) -> Codec:
    return Codec(annotation)


def _problems(error: ValidationError, declared: frozenset[str]) -> str:
    if error.error_count() > MAX_PROBLEMS_READ:
        return f"{error.error_count()} of its values are wrong"
    problems = error.errors(include_input=False, include_url=False)[:5]
    return "; ".join(_problem(problem, declared) for problem in problems)


def _problem(problem: ErrorDetails, declared: frozenset[str]) -> str:
    """Where the value is wrong and how, without the value."""
    path = [
        str(part) if isinstance(part, int) or _is_declared(part, declared) else "*"
        for part in problem["loc"]
    ]
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        path[-1] = str(problem["loc"][-1])  # a misspelt or removed field
    place = ".".join(path) or "value"
    # This is the one message of pydantic's own that quotes its input.
    fault = "unknown tag" if problem["type"] == "union_tag_invalid" else problem["msg"]
    return f"{storable(place, 200)}: {storable(fault, 200)}"


def _is_declared(part: str, declared: frozenset[str]) -> bool:
    words = _words(part)
    return bool(words) and declared.issuperset(words)


def _is_standard_json(text: str) -> bool:
    """A model can be set to write a bare Infinity, which pydantic reads and PostgreSQL refuses."""
    try:
        from_json(text, allow_inf_nan=False)
    except ValueError:
        return False
    return True


def _same(sent: Any, back: Any) -> bool:
    """Equality, but for an untyped tuple, which comes back as a list."""
    try:
        if sent == back:
            return True
    except Exception:
        return False
    if isinstance(sent, list | tuple) and type(back) in (list, type(sent)):
        return len(sent) == len(back) and all(map(_same, sent, back))
    if isinstance(sent, dict) and isinstance(back, dict):
        return sent.keys() == back.keys() and all(_same(sent[key], back[key]) for key in sent)
    if isinstance(sent, datetime) and isinstance(back, datetime) and sent.tzinfo and back.tzinfo:
        # In the hour when its clocks go back, a zoned time equals no time in any other zone.
        return sent.astimezone(UTC) == back.astimezone(UTC)
    if type(sent) is not type(back):
        return False
    if isinstance(sent, BaseModel):
        private_kept = sent.__pydantic_private__ == back.__pydantic_private__
        return private_kept and _same(dict(sent), dict(back))
    return dataclasses.is_dataclass(sent) and all(
        _same(getattr(sent, each.name), getattr(back, each.name))
        for each in dataclasses.fields(sent)
    )
