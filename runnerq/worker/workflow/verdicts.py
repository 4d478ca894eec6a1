"""What is recorded of a race."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from runnerq.data.failures import Failure
from runnerq.rules import retry
from runnerq.storage.messages import Step, Wait
from runnerq.worker.workflow.journal import Journal


class Verdict(NamedTuple):
    """`numbered` counts the losers' unnamed calls, which a replay does not make."""

    winner: int
    numbered: Counter[str]
    raised: bool

    @classmethod
    def of(cls, step: Step) -> Self:
        stored = json.loads(step.result or "{}")
        return cls(stored["index"], Counter(stored["numbered"]), stored.get("raised", False))

    def to_json(self) -> str:
        stored = {"index": self.winner, "numbered": self.numbered}
        return json.dumps(stored | {"raised": True} if self.raised else stored)


async def record(
    journal: Journal, name: str, verdict: Verdict, lost: Sequence[Wait], error: Exception | None
) -> None:
    """Store the verdict and close the losers' waits, in one write."""
    # An operator's retry forgets a failure, and must not forget how later calls were numbered.
    failure = None if error is None or verdict.numbered else Failure.from_exception(error)
    if error is not None and not retry.is_final(error):
        # The race may be run again, and its deadlines then stand.
        lost = [wait for wait in lost if wait.kind != "sleep"]
    if lost and journal.tries:  # one that is still on its way would open its wait again
        await asyncio.wait(journal.tries)
    step = Step(name, "race", verdict.to_json(), failure)
    waits = [{"name": wait.name, "targets": list(map(str, wait.targets))} for wait in lost]
    request = {"verdict": step.result, "waits": waits}
    await journal.act("decide_race", name, request, failure.to_json() if failure else None)
    journal.history.steps[name] = step
