"""What a check says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

# Seconds that a check waits for the database.
PATIENCE = 5.0
MOST_OF_A_KIND = 10


@dataclass(frozen=True, slots=True)
class Finding:
    """A `note` is worth knowing. Only a `problem` fails the command."""

    check: str
    result: Literal["ok", "note", "problem"]
    detail: str


def first_few(findings: Sequence[Finding]) -> list[Finding]:
    """Findings of one kind, cut short if there are too many to read."""
    shown, rest = list(findings[:MOST_OF_A_KIND]), findings[MOST_OF_A_KIND:]
    if rest:
        shown.append(replace(rest[0], detail=f"and {len(rest):,} more of this kind"))
    return shown
