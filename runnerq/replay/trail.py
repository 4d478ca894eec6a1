"""How far a rehearsal got through its records, and where it stopped."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from runnerq.replay.recording import Recording
from runnerq.worker.workflow import patches


class Stop(NamedTuple):
    """A call with no result on record. It is `expected` if an earlier run had begun it too."""

    name: str
    expected: bool
    in_branch: bool


@dataclass
class Trail:
    """`unreached` has the place of each record that no call has asked for."""

    recording: Recording
    unreached: dict[str, int] = field(init=False)
    furthest: int = 0
    latest: str | None = None
    stops: list[Stop] = field(default_factory=list)
    # By name, with what is wrong.
    misfits: dict[str | None, str] = field(default_factory=dict)
    error: BaseException | None = None
    hung: bool = False
    # Steps inside a step, and those of a branch that lost, are rightly never asked for.
    has_inner_steps: set[str] = field(default_factory=set)
    dropped_branches: bool = False
    # Whether a race or a gather ended with no verdict on record, so before its branches caught up.
    decided_anew: bool = False

    def __post_init__(self) -> None:
        recording = self.recording
        self.kinds = {each.name: each.kind for each in recording.steps}
        self.open_waits = {each.name: each for each in recording.waits}
        self.children = {each.id: each for each in recording.children}
        self.parked_on = {each.name for each in recording.waits if each.parked}
        self.declined = {
            each.name
            for each in recording.steps
            if each.kind == "patch" and not json.loads(each.result or "{}").get("taken")
        }
        # Results that have all been seen are given without asking for the wait that saw them.
        self.unreached = {
            name: place
            for name, place in recording.places.items()
            if self.kinds.get(name) != "wait_all"
        }
        in_order = self.unreached.keys() - self.declined
        self.newest = max(in_order, key=recording.places.__getitem__, default=None)

    def reach(self, *names: str) -> None:
        for name in names:
            place = self.unreached.pop(name, 0)
            if not name.startswith(patches.PREFIX):
                self.furthest = max(self.furthest, place)

    def is_at_the_end(self) -> bool:
        """Whether all that follows is work that no run is known to have done."""
        return not self.parked_on and self.newest not in self.unreached
