"""The versions of an application that have work or workers."""

from collections.abc import Mapping
from dataclasses import dataclass

from runnerq.data.records import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class VersionRecord(Record):
    """A version, as far as workers with the `fleet` plugin show it."""

    version: str
    # Each type is counted up to 10,000, past which `exact` is false.
    unfinished: int
    exact: bool
    # The live workers that have it, and those of other versions that serve it.
    workers: int
    served_by: int
    # Whether none of its workers pins new work to it.
    retiring: bool
    # Unfinished work that no live worker takes, by type.
    unserved: Mapping[str, int]
    # Whether all that its workers do would be done without them.
    can_go: bool
