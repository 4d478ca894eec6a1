"""`ctx.patched`: whether a run takes a changed path, or had gone past it before the change."""

import asyncio
import itertools
import json
import logging
from collections.abc import Iterable

from runnerq.activities.snooze import Snooze
from runnerq.errors import WorkflowError
from runnerq.storage.messages import History, Step

PREFIX = "$patch:"
# These stand for the names of a `continue_as_new` and of the handler's return, which have none.
CONTINUE = "$continue"
RETURN = "$return"
FIRST_SNOOZE = 0.2
LONGEST_SNOOZE = 300.0

logger = logging.getLogger("runnerq")


class PatchMissing(Snooze):
    """The run took a patch, and this code, which lacks it, would now take the other path too."""

    def __init__(self, patch: str, seconds: float) -> None:
        super().__init__(seconds)
        self.patch = patch


class Patches:
    """How far a replay has got through its records, and the answers that follow from that.

    A patch that is taken is recorded just before the next call that has no record, with that call's
    name. So code without the patch can tell whether it is on the same path, as it is once the patch
    has been removed, or is older code. An emit has no name, and may be new in any replay, so it
    neither records a patch nor shows one to be missing. Nor does a call that had failed before the
    patch, which a replay may make again on its way there.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._reached = 0
        self._newest = max(
            (place for name, place in history.places.items() if not name.startswith(PREFIX)),
            default=0,
        )
        # A step that a replay added is newer than those after it. An open wait is never behind.
        self._waits_ahead = history.places.keys() - history.steps.keys()
        self._answers: dict[str, bool] = {}
        self._unrecorded: dict[str, list[str]] = {}
        self._failures_noted: set[str] = set()
        self._steps_looked_at = 0
        # Those that an earlier run took, and that this one has not asked about, with what followed.
        self._unasked = {
            name: following
            for name, step in history.steps.items()
            if step.kind == "patch" and (following := json.loads(step.result or "{}")).get("taken")
        }
        # Those whose next call this code makes too. It may still part ways further on.
        self._passed: list[str] = []
        self._undos = [
            name
            for name, step in history.steps.items()
            if step.kind == "undo" and step.result != "[]"
        ]

    def reach(self, name: str) -> None:
        """A call has been made. Its step retries and its rejection, if any, go with it."""
        places = self._history.places
        self._waits_ahead.discard(name)
        own = (name, f"$backoff:{name}", f"{name}:rejected")
        self._reached = max(self._reached, *(places.get(each, 0) for each in own))

    def known(self, name: str) -> bool | None:
        key = PREFIX + name
        self._unasked.pop(key, None)
        self._passed = [each for each in self._passed if each != key]
        if name not in self._answers and (step := self._history.steps.get(key)):
            self._answers[name] = json.loads(step.result or "{}")["taken"]
        return self._answers.get(name)

    def decide(self, name: str, given_up: Iterable[str]) -> bool:
        taken = self._answers[name] = not (self.has_gone_further() or self._waits_ahead)
        if taken:
            self._unrecorded[name] = self._new_failures(given_up)
        return taken

    def has_gone_further(self) -> bool:
        """Whether an earlier run left a record that is newer than all that this one has reached."""
        return self._newest > self._reached

    def undo_ahead(self) -> str | None:
        """A `ctx.undo` that an earlier run made, further on than this one has got."""
        places = self._history.places
        return next((name for name in self._undos if places[name] > self._reached), None)

    def owed(self, next_call: str | None) -> list[Step]:
        if next_call is None:
            return []
        taken, self._unrecorded = self._unrecorded, {}
        return [record(name, taken=True, next=next_call, failed=taken[name]) for name in taken]

    def missing(self, next_call: str | None) -> str | None:
        """The patch, if any, that this code should have asked about before making this call."""
        if next_call is None or any(
            next_call in each.get("failed", ()) for each in self._unasked.values()
        ):
            return None
        for key, following in list(self._unasked.items()):
            if self._history.places[key] > self._reached and following["next"] != next_call:
                return key.removeprefix(PREFIX)
            del self._unasked[key]
            self._passed.append(key)
        return None

    def strayed_from(self) -> str | None:
        """A patch that was not asked about, if this code has not come to where the run waits."""
        return self._passed[-1].removeprefix(PREFIX) if self._passed and self._waits_ahead else None

    def _new_failures(self, given_up: Iterable[str]) -> list[str]:
        """Each is listed by one patch only, so that a loop's records do not grow with its turns."""
        steps = self._history.steps
        unseen = itertools.islice(steps.values(), self._steps_looked_at, None)
        failed = {*given_up, *(step.name for step in unseen if step.failure)} - self._failures_noted
        self._steps_looked_at = len(steps)
        self._failures_noted |= failed
        return sorted(failed)


def record(name: str, **answer: object) -> Step:
    return Step(PREFIX + name, "patch", json.dumps(answer))


def leave_to_another(patch: str, activity: str, snoozes_so_far: int) -> PatchMissing:
    logger.warning(
        "%s took the patch %r, which this worker's code lacks, so it is left for a worker that "
        "has it: deploy code that calls ctx.patched(%r)",
        activity,
        patch,
        patch,
    )
    return PatchMissing(patch, min(FIRST_SNOOZE * 2 ** min(snoozes_so_far, 20), LONGEST_SNOOZE))


def check_not_in_a_branch(name: str, handler: asyncio.Task[None] | None) -> None:
    if asyncio.current_task() is not handler:
        raise WorkflowError(
            f"patch {name!r} is first asked about in a branch, where it cannot be known how far "
            f"the run had got: call ctx.patched({name!r}) before the branches begin"
        )
