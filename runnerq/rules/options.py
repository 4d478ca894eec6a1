"""How an activity is run: the options that it declares and that a submit may override."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypedDict, get_args

from runnerq.data.records import OnDuplicate, Priority
from runnerq.errors import ConfigurationError
from runnerq.rules import checks
from runnerq.rules.checks import Duration

MAX_KEY_BYTES = 1024
PRIORITIES: tuple[Priority, ...] = get_args(Priority)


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
        return replace(self, **changes)

    def key_for(self, input: Any) -> str | None:
        if not callable(self.idempotency_key):
            return self.idempotency_key
        key = self.idempotency_key(input)
        return key if key is None else checks.name("idempotency_key", key, max_bytes=MAX_KEY_BYTES)

    def to_json(self, depth: int, key: str | None) -> str:
        """The options as `ActivitySubmitted` carries them."""
        return self._plain_json if depth == 0 and key is None else self._json(depth, key)

    @cached_property
    def without_input(self) -> "Options":
        return replace(self, no_input=True)

    @cached_property
    def _plain_json(self) -> str:
        return self._json(0, None)

    def _json(self, depth: int, key: str | None) -> str:
        fields = {
            "priority": self.priority,
            "max_attempts": self.max_attempts,
            "timeout": self.timeout,
            "retry_delay": self.retry_delay,
            "max_retry_delay": self.max_retry_delay,
            "idempotency_key": key,
            "on_duplicate": self.on_duplicate,
            "depth": depth,
            "metadata": self.metadata,
        }
        if self.no_input:
            fields["no_input"] = True
        if self.compensates:
            fields["compensates"] = True
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


_Check = Callable[[str, Any], Any]


def _or_none(check: _Check) -> _Check:
    return lambda option, value: None if value is None else check(option, value)


def _key(option: str, value: Any) -> Any:
    return value if callable(value) else checks.name(option, value, max_bytes=MAX_KEY_BYTES)


_CHECKS: dict[str, _Check] = {
    "priority": lambda option, value: checks.choice(option, value, PRIORITIES),
    "max_attempts": _or_none(checks.count),
    "timeout": _or_none(lambda option, value: checks.seconds(option, value, positive=True)),
    "retry_delay": checks.seconds,
    "max_retry_delay": checks.seconds,
    "delay": _or_none(checks.seconds),
    "run_at": _or_none(checks.moment),
    "metadata": checks.string_mapping,
    "idempotency_key": _or_none(_key),
    "on_duplicate": lambda option, value: checks.choice(option, value, get_args(OnDuplicate)),
}
