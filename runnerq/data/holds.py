"""Whether an activity's key keeps it from starting."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from runnerq.data.records import KeyHold, Record


@dataclass(frozen=True, slots=True, kw_only=True)
class HoldRecord(Record):
    """A queued activity's key may be `held_by` its pause or limit, or it may be `behind` a head."""

    id: UUID
    type: str
    key: str
    due_at: datetime
    held_by: KeyHold | None
    behind: UUID | None
