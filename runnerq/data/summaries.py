"""Reads that stay small however large the thing that they describe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from runnerq.data.records import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class TrendPoint(Record):
    """What happened in the `seconds` from `start`. `failed` includes dead letters.

    `backlog` is the average number of activities that were due or running, each counted from the
    last time it fell due; it is sampled on a busy queue. `exact` is about the other two counts.
    """

    start: datetime
    seconds: float
    completed: int
    failed: int
    backlog: float
    exact: bool


@dataclass(frozen=True, slots=True)
class Excerpt(Record):
    """The beginning of a payload's JSON text, and the `size` of all of it in bytes."""

    text: str
    size: int

    @property
    def whole(self) -> bool:
        return len(self.text.encode()) == self.size


@dataclass(frozen=True, slots=True, kw_only=True)
class Excerpts(Record):
    """The beginnings of an activity's payloads. `steps` has those asked for that have a value."""

    input: Excerpt
    result: Excerpt | None
    steps: Mapping[str, Excerpt] = field(hash=False)
