"""What a workflow has stored beside its steps."""

from dataclasses import dataclass
from uuid import UUID

from runnerq.data.records import Record, Status, Stored


@dataclass(frozen=True, slots=True, kw_only=True)
class CompensationRecord(Record):
    """A compensation, and the step that recorded it or undid by it.

    It has an `id` and a `status` once it has been submitted.
    """

    step: str
    type: str
    id: UUID | None
    status: Status | None


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamRecord(Record):
    """A stream, of which `length` items are stored. The `last` of them is at `offset`."""

    name: str
    length: int
    offset: int
    last: Stored
