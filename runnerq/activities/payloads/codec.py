"""The codec of a type: it writes a value, and makes sure of what a reader will get."""

import contextlib
import functools
from collections.abc import Hashable
from types import GenericAlias
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json

from runnerq.activities.payloads.changes import MASKED, Change, Comparison, equal
from runnerq.activities.payloads.exact import Exactness
from runnerq.activities.payloads.size import Survey, UnwritableError
from runnerq.activities.payloads.traits import Traits
from runnerq.activities.payloads.unset import Omissions
from runnerq.activities.signatures import UnresolvedAnnotationError, local_classes
from runnerq.data.failures import storable
from runnerq.errors import ConfigurationError, SerializationError
from runnerq.runtime.warning import warn_user

SERIALIZATION = "json-v1"
# pydantic lists all of a value's problems or none, and listing a million would stall the loop.
MAX_PROBLEMS_READ = 10_000
_NEVER_STORED = (
    "NaN, infinity, secrets, lone surrogates and nesting over 200 deep cannot be stored, and "
    "untyped data can hold only strings as keys and plain JSON as values"
)
_WRITING: dict[str, Any] = {"by_alias": False, "round_trip": True, "warnings": False}
_OR_NAME_ANOTHER = "or name another type with input=, output= or returns="


class _Trial(NamedTuple):
    """JSON that was read back and found equal, and what changed all the same."""

    text: str
    changes: list[Change]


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
                f"define it at module level and outside TYPE_CHECKING, {_OR_NAME_ANOTHER}"
            ) from None
        except (PydanticUserError, TypeError) as error:
            raise ConfigurationError(
                f"{self._name} cannot be a payload type, because pydantic cannot store it as JSON: "
                "use a dataclass, a pydantic model, a TypedDict (from typing_extensions before "
                f"Python 3.12) or plain JSON types, {_OR_NAME_ANOTHER}"
            ) from error
        self._traits = Traits(adapter.core_schema)
        self._exact = Exactness(adapter.core_schema, self._traits)
        self._to_json = adapter.serializer.to_json
        self._from_json = adapter.validator.validate_json
        self._is_proven = not (self._exact.has_limits or self._exact.may_change)

    def encode(self, value: Any, what: str, max_bytes: int) -> str:
        if value is None and self._plain_none:
            return "null"
        if self._only_none:
            raise SerializationError(
                f"{what} is of type {type(value).__name__}, but none is declared: leave it out, "
                "or declare its real type (a handler with an input takes `ctx` first)"
            )
        exact = self._exact
        try:
            if exact.check and exact.check(value, max_bytes) >= 0:
                data = self._write_exact(value)
                if len(data) <= max_bytes and (
                    self._is_proven or self._rereads(value, data, max_bytes)
                ):
                    return data.decode()
        except Exception:  # noqa: S110 - the trial finds out what is wrong, if anything is
            pass
        return self._encode_by_trial(value, what, max_bytes)

    def decode(self, data: str | bytes, what: str) -> Any:
        try:
            return self._from_json(data, by_alias=True, by_name=True)
        except ValidationError as error:
            problems = _problems(error, self._traits)
        except Exception as error:
            problems = f"its validator raised {type(error).__name__}"
        raise SerializationError(f"{what} does not fit {self._name}: {problems}")

    def _write_exact(self, value: Any) -> bytes:
        if self._exact.stores_defaults:
            layout = self._exact.layout
            exclude = (layout.has_fixed_defaults and layout.exclusions(value)) or None
            return self._to_json(
                value, by_alias=False, round_trip=True, warnings=False, exclude=exclude
            )
        return self._to_json(
            value, by_alias=False, round_trip=True, warnings=False, exclude_unset=True
        )

    def _rereads(self, value: Any, data: bytes, max_bytes: int) -> bool:
        """Whether the type's limits let the JSON through, and reading leaves it as it is."""
        back, exact = self._from_json(data, by_alias=True, by_name=True), self._exact
        if not exact.may_change:
            return True
        if exact.has_rivals and exact.layout.classes(back) != exact.layout.classes(value):
            return False
        check = exact.check
        return bool(check and check(back, max_bytes) >= 0 and self._write_exact(back) == data)

    def _encode_by_trial(self, value: Any, what: str, max_bytes: int) -> str:
        survey = Survey(self._traits, max_bytes)
        try:
            survey.check(value)
        except UnwritableError as error:
            raise SerializationError(f"{what} {error}. {_NEVER_STORED}") from None
        omissions = {} if survey.single_use else self._omissions(value)
        text, changes = self._best_trial(value, what, max_bytes, omissions)
        for change in changes:
            if change.what is MASKED:
                raise SerializationError(
                    f"{what} cannot be stored: {storable(str(change), 300)}. Pass a reference to "
                    "it, and look it up in the handler"
                )
        if changes:
            listed = "; ".join(storable(str(change), 300) for change in changes[:3])
            more = "; and more" if len(changes) > 3 else ""
            warn_user(f"{what} is stored, but changes on its way as {self._name}: {listed}{more}")
        return text

    def _omissions(self, value: Any) -> dict[str, Any]:
        traits = self._traits
        if not traits.has_models or traits.replaced:
            return {}
        return Omissions(traits.tags, traits.unwritten).options(value)

    def _best_trial(
        self, value: Any, what: str, max_bytes: int, omissions: dict[str, Any]
    ) -> _Trial:
        """Without the unset fields, unless the reader needs them, as a union may."""
        sparse = None
        if omissions:
            with contextlib.suppress(SerializationError):
                sparse = self._trial(value, what, max_bytes, omissions)
        if sparse and not sparse.changes:
            return sparse
        whole = self._trial(value, what, max_bytes, {})
        return sparse if sparse and set(sparse.changes) <= set(whole.changes) else whole

    def _trial(self, value: Any, what: str, max_bytes: int, omissions: dict[str, Any]) -> _Trial:
        data = self._dump(value, what, max_bytes, omissions)
        try:
            return self._verified(value, data, what)
        except SerializationError:
            # A model with an `__init__` or a validator of its own may know only its aliases.
            aliased = self._dump(value, what, max_bytes, {**omissions, "by_alias": True})
            if aliased == data:
                raise
        return self._verified(value, aliased, what)

    def _dump(self, value: Any, what: str, max_bytes: int, options: dict[str, Any]) -> bytes:
        try:
            data = self._to_json(value, **_WRITING | options)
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

    def _verified(self, value: Any, data: bytes, what: str) -> _Trial:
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
        if not equal(value, back) or ("Infinity" in text and not _is_standard_json(text)):
            raise SerializationError(
                f"{what} would not come back equal from JSON as {self._name}: pass a value of that "
                f"type, or declare its real type (as an annotation, input=, output= or returns=), "
                f"or put it in a dataclass. {_NEVER_STORED}"
            )
        return _Trial(text, Comparison(self._traits).changes(value, back))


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


def _problems(error: ValidationError, traits: Traits) -> str:
    if error.error_count() > MAX_PROBLEMS_READ:
        return f"{error.error_count()} of its values are wrong"
    problems = error.errors(include_input=False, include_url=False)[:5]
    return "; ".join(_problem(problem, traits) for problem in problems)


def _problem(problem: ErrorDetails, traits: Traits) -> str:
    """Where the value is wrong and how, without the value."""
    path = [
        str(part) if isinstance(part, int) or traits.declares(part) else "*"
        for part in problem["loc"]
    ]
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        path[-1] = str(problem["loc"][-1])  # a misspelt or removed field
    place = ".".join(path) or "value"
    # This is the one message of pydantic's own that quotes its input.
    fault = "unknown tag" if problem["type"] == "union_tag_invalid" else problem["msg"]
    return f"{storable(place, 200)}: {storable(fault, 200)}"


def _is_standard_json(text: str) -> bool:
    """A model can be set to write a bare Infinity, which pydantic reads and PostgreSQL refuses."""
    try:
        from_json(text, allow_inf_nan=False)
    except ValueError:
        return False
    return True
