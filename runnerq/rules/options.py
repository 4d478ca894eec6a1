"""How an activity is run: the options that it declares and that a submit may override."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Any, TypedDict, get_args

from runnerq.data.records import OnDuplicate, Priority
from runnerq.errors import ConfigurationError
from runnerq.rules import checks
from runnerq.rules.checks import Duration

MAX_KEY_BYTES = 1024
DEBOUNCES_AT_MOST = 10
PRIORITIES: tuple[Priority, ...] = get_args(Priority)


class Inherited(Enum):
    """The key of an activity that was given none, not even None: it takes its parent's."""

    KEY = "key"


class ActivityOptions(TypedDict, total=False):
    """The keywords of `@activity`, `Activity`, `submit` and `spawn`."""

    priority: Priority
    max_attempts: int | None
    timeout: Duration | None
    retry_delay: Duration
    max_retry_delay: Duration
    delay: Duration | None
    run_at: datetime | None
    metadata: Mapping[str, str]
    idempotency_key: str | Callable[[Any], str | None] | None
    on_duplicate: OnDuplicate
    key: str | Callable[[Any], str] | None
    ordered: bool
    debounce: Duration | None
    max_debounce: Duration | None


def never_debounced(given: Mapping[str, Any], what: str) -> Mapping[str, Any]:
    """The options of a call that must make an activity of its own, whatever its type declares."""
    if given.get("debounce") is not None:
        raise ConfigurationError(f"{what} cannot be debounced: leave out debounce")
    return {**given, "debounce": None}


def behind_ancestor(ancestor: str) -> ConfigurationError:
    return ConfigurationError(
        f"it would wait in line for its own ancestor {ancestor}, which has the same type and key: "
        "give it another key, or pass ordered=False"
    )


class StepOptions(TypedDict, total=False):
    """The keywords of `ctx.run` for a step that is retried by itself."""

    max_attempts: int | None
    timeout: Duration | None
    retry_delay: Duration
    max_retry_delay: Duration


@dataclass(frozen=True, kw_only=True)
class Options:
    """A full, checked set of options."""

    priority: Priority = "normal"
    max_attempts: int | None = 20
    timeout: float | None = 300.0
    retry_delay: float = 2.0
    max_retry_delay: float = 3600.0
    delay: float | None = None
    run_at: datetime | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    idempotency_key: str | Callable[[Any], str | None] | None = None
    on_duplicate: OnDuplicate = "return_existing"
    key: str | Callable[[Any], str] | Inherited | None = Inherited.KEY
    ordered: bool = False
    debounce: float | None = None
    max_debounce: float | None = None
    no_input: bool = False
    compensates: bool = False

    def overridden(self, given: Mapping[str, Any]) -> "Options":
        if not given:
            return self
        if unknown := given.keys() - _CHECKS.keys():
            raise ConfigurationError(
                f"unknown option {min(unknown)!r}: the options are {', '.join(_CHECKS)}"
            )
        changes = {option: _CHECKS[option](option, value) for option, value in given.items()}
        if changes.get("delay") is not None and changes.get("run_at") is not None:
            raise ConfigurationError("give delay or run_at, not both")
        if "delay" in changes or "run_at" in changes:
            changes = {"delay": None, "run_at": None} | changes
        if "debounce" in changes and changes["debounce"] is None:
            changes = {"max_debounce": None} | changes
        return replace(self, **changes)._with_sound_debounce()

    def _with_sound_debounce(self) -> "Options":
        if self.debounce is None:
            if self.max_debounce is not None:
                raise ConfigurationError("max_debounce needs debounce")
            return self
        if self.max_debounce is not None and self.max_debounce < self.debounce:
            checks.refuse(
                "max_debounce", f"at least debounce ({self.debounce:g})", self.max_debounce
            )
        for option in ("idempotency_key", "delay", "run_at"):
            if getattr(self, option) is not None:
                raise ConfigurationError(
                    f"debounce cannot be combined with {option}: set one of them to None"
                )
        return self

    def inheriting(self, parent_key: str | None) -> "Options":
        """With the parent's key, if these have none of their own."""
        if (self.ordered or self.debounce) and self.key in (None, Inherited.KEY):
            option, off = ("ordered", False) if self.ordered else ("debounce", None)
            raise ConfigurationError(
                f"{option} needs a key that is not inherited: give the activity or the call a key, "
                f"or pass {option}={off}"
            )
        inherits = self.key is Inherited.KEY and parent_key is not None
        return replace(self, key=parent_key) if inherits else self

    def computed_key(self, input: Any) -> str | None:
        """What the key function makes of an input, if there is such a function."""
        if not callable(self.key):
            return None
        # The messages quote nothing of the input, which is a payload.
        try:
            key: object = self.key(input)
        except Exception as error:
            raise ConfigurationError(f"the key function raised {type(error).__name__}") from error
        if not isinstance(key, str) or not key:
            got = "an empty one" if isinstance(key, str) else type(key).__name__
            raise ConfigurationError(f"the key function must return a string, not {got}")
        return checked_key(key)

    def key_for(self, input: Any) -> str | None:
        if not callable(self.idempotency_key):
            return self.idempotency_key
        key = self.idempotency_key(input)
        return key if key is None else checks.name("idempotency_key", key, max_bytes=MAX_KEY_BYTES)

    def to_json(
        self, depth: int, idempotency_key: str | None, computed_key: str | None = None
    ) -> str:
        """The options as `ActivitySubmitted` carries them."""
        if depth == 0 and idempotency_key is None and computed_key is None:
            return self._plain_json
        return self._json(depth, idempotency_key, computed_key)

    @cached_property
    def without_input(self) -> "Options":
        return replace(self, no_input=True)

    @cached_property
    def _plain_json(self) -> str:
        return self._json(0, None, None)

    def _json(self, depth: int, idempotency_key: str | None, computed_key: str | None) -> str:
        fields = {
            "priority": self.priority,
            "max_attempts": self.max_attempts,
            "timeout": self.timeout,
            "retry_delay": self.retry_delay,
            "max_retry_delay": self.max_retry_delay,
            "idempotency_key": idempotency_key,
            "on_duplicate": self.on_duplicate,
            "depth": depth,
            "metadata": self.metadata,
        }
        if key := self.key if isinstance(self.key, str) else computed_key:
            fields["key"] = key
        if self.ordered:
            fields["ordered"] = True
        if self.debounce is not None:
            fields["debounce"] = self.debounce
            fields["max_debounce"] = self.max_debounce or DEBOUNCES_AT_MOST * self.debounce
        if self.no_input:
            fields["no_input"] = True
        if self.compensates:
            fields["compensates"] = True
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def checked_key(value: object) -> str:
    if not isinstance(value, str) or not value:
        checks.refuse("key", "a string that is not empty", value)
    return checks.text("key", value, MAX_KEY_BYTES)


def _flag(option: str, value: object) -> bool:
    if not isinstance(value, bool):
        checks.refuse(option, "True or False", value)
    return value


def _positive_seconds(option: str, value: object) -> float:
    return checks.seconds(option, value, positive=True)


_Check = Callable[[str, Any], Any]


def _or_none(check: _Check) -> _Check:
    return lambda option, value: None if value is None else check(option, value)


def _key(option: str, value: Any) -> Any:
    return value if callable(value) else checks.name(option, value, max_bytes=MAX_KEY_BYTES)


_CHECKS: dict[str, _Check] = {
    "priority": lambda option, value: checks.choice(option, value, PRIORITIES),
    "max_attempts": _or_none(checks.count),
    "timeout": _or_none(_positive_seconds),
    "retry_delay": checks.seconds,
    "max_retry_delay": checks.seconds,
    "delay": _or_none(checks.seconds),
    "run_at": _or_none(checks.moment),
    "metadata": checks.string_mapping,
    "idempotency_key": _or_none(_key),
    "on_duplicate": lambda option, value: checks.choice(option, value, get_args(OnDuplicate)),
    "key": _or_none(lambda _, value: value if callable(value) else checked_key(value)),
    "ordered": _flag,
    "debounce": _or_none(_positive_seconds),
    "max_debounce": _or_none(_positive_seconds),
}
