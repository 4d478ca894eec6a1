"""What the built-in plugins share. Like any third party's, they use none of the core's helpers."""

import asyncio
import contextvars
import math
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any

from runnerq import ConfigurationError


def seconds(setting: str, value: float | timedelta, *, least: float = 0.001) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if type(number) not in (int, float) or not least <= number < math.inf:
        raise ConfigurationError(
            f"{setting} must be seconds or a timedelta, {least:g} or more, not {value!r}"
        )
    return number


def in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """A task outside the caller's context, so that its queries join nobody's trace."""
    return asyncio.create_task(work, context=contextvars.Context())


def printable(text: str) -> str:
    """Spell out line breaks and terminal escapes, so that they cannot forge or hide a log line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def indented(text: str) -> str:
    """Lines to follow a log message, none of which can pass for a message of its own."""
    return "".join(f"\n    {printable(line)}" for line in text.rstrip("\n").split("\n"))


def awaited(wait: str) -> str:
    """A wait's name, or in words one that the library has named."""
    kind, _, rest = wait.partition(":")
    match kind:
        case "$turn":
            return "the compensations before it"
        case "$backoff":
            return f"the next attempt of step {rest}"
        case "$receive":
            return f"a message on {rest.rpartition(':')[0]}"
    return wait
