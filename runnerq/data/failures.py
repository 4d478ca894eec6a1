"""An exception as data: bounded in size, and safe to store whatever text it held."""

from __future__ import annotations

import json
import traceback
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

MAX_MESSAGE = 4_000
MAX_TRACEBACK = 16_000
MAX_CAUSES = 4


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a run or a step failed. `cause` is the exception that this one was raised from."""

    type: str
    message: str
    traceback: str = ""
    cause: Failure | None = None

    @classmethod
    def from_exception(cls, error: BaseException) -> Failure:
        return _describe(error, MAX_CAUSES)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Failure:
        cause = fields.get("cause")
        return cls(
            fields["type"],
            fields["message"],
            fields.get("traceback", ""),
            cls.from_dict(cause) if cause else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def storable(text: str, limit: int) -> str:
    """Shorten text to about `limit` characters, and escape what PostgreSQL cannot hold."""
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]} [truncated {len(text) - 2 * half} characters] {text[-half:]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _describe(error: BaseException, causes_left: int) -> Failure:
    name = storable(type(error).__name__, 200)
    message = storable(_message(error), MAX_MESSAGE)
    frames = storable("".join(traceback.format_tb(error.__traceback__)), MAX_TRACEBACK)
    notes = storable("".join(f"{note}\n" for note in _notes(error)), MAX_MESSAGE)
    cause = _cause(error) if causes_left else None
    return Failure(
        name,
        message,
        f"Traceback (most recent call last):\n{frames}{name}: {message}\n{notes}",
        None if cause is None else _describe(cause, causes_left - 1),
    )


def _notes(error: BaseException) -> list[str]:
    notes = vars(error).get("__notes__")
    return [note for note in notes if isinstance(note, str)] if isinstance(notes, list) else []


def _message(error: BaseException, levels_left: int = 3) -> str:
    try:
        message = str(error)
    except BaseException:
        return "<its __str__ failed>"
    if isinstance(error, BaseExceptionGroup) and levels_left:
        members = (
            f"{type(member).__name__}: {storable(_message(member, levels_left - 1), 200)}"
            for member in error.exceptions[:10]
        )
        return f"{message}: {'; '.join(members)}"
    return message


def _cause(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None:
        return error.__cause__
    if isinstance(error, BaseExceptionGroup):
        first: BaseException = error.exceptions[0]
        return first
    return None if error.__suppress_context__ else error.__context__
