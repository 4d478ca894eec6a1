"""Steps in a cron expression that do not give the period which they seem to."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from cronsim import CronSim


class _Field(NamedTuple):
    attribute: str
    unit: str
    cycle: str
    lengths: tuple[int, ...]


_FIELDS = (
    _Field("seconds", "second", "minute", (60,)),
    _Field("minutes", "minute", "hour", (60,)),
    _Field("hours", "hour", "day", (24,)),
    _Field("days", "day", "month", (28, 29, 30, 31)),
    _Field("months", "month", "year", (12,)),
    _Field("weekdays", "day", "week", (7,)),
)
_ANY_MOMENT = datetime(2040, 1, 1, tzinfo=UTC)


def misleading_steps(fields: str) -> Iterator[str]:
    """For each such step of a valid expression, what it seems to mean and what it does."""
    texts = fields.split()
    columns = _FIELDS[-len(texts) :]
    for field, text in zip(columns, texts, strict=True):
        for term in text.split(","):
            span, _, step = term.partition("/")
            if not step or int(step) == 1:
                continue
            truth = _real_period(field, span, int(step), alone=term == text)
            if not truth and span == texts[0] == "*":
                truth = (
                    f"the first field is '*', so it fires every {columns[0].unit} of those "
                    f"{field.unit}s"
                )
            if truth:
                yield f"{term!r} does not mean every {int(step)} {field.unit}s: {truth}"


def _real_period(field: _Field, span: str, step: int, *, alone: bool) -> str | None:
    values = _values(field, f"{span}/{step}")
    gaps = {
        later - earlier
        for length in field.lengths
        if (present := [value for value in values if value <= length])
        for earlier, later in pairwise([*present, present[0] + length])
    }
    if gaps == {step}:
        return None
    restarts = f"a step starts again each {field.cycle}"
    if len(values) == 1:
        return f"{restarts}, so it matches once every {field.cycle}"
    # The pause after a range such as 9-17 is meant, and other terms of a list may fill a gap.
    if not alone or ("-" in span and _values(field, span) != _values(field, "*")):
        return None
    return (
        f"{restarts}, so it matches {','.join(map(str, values))}, which are from {min(gaps)} to "
        f"{max(gaps)} {field.unit}s apart"
    )


def _values(field: _Field, term: str) -> list[int]:
    alone = " ".join(term if each is field else "*" for each in _FIELDS)
    values: set[Any] = getattr(CronSim(alone, _ANY_MOMENT), field.attribute)
    return sorted({value % 7 for value in values} if field.cycle == "week" else values)
