"""Durable waits. One stays in the process for `wait_grace`, and then parks its run."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from runnerq.activities.payloads import Codec
from runnerq.activities.results import still_running
from runnerq.data.records import StepKind
from runnerq.errors import ActivityNotFoundError, SignalTimeoutError, WorkflowError
from runnerq.runtime.tasks import Bell
from runnerq.storage.messages import Standing, Step, Wait, WaitState
from runnerq.worker.workflow.journal import RESERVED, Journal

_BYTES_PER_TARGET = 40


async def sleep(journal: Journal, name: str, seconds: float) -> None:
    journal.check_can_wait()
    await _wait(journal, journal.use_name(name), "sleep", seconds)


async def signal(journal: Journal, name: str, codec: Codec, timeout: float | None) -> Any:
    journal.check_can_wait()
    step = await _wait(journal, journal.use_name(name), "signal", timeout)
    if step.failure:
        raise SignalTimeoutError(f"signal {name!r} did not come before its timeout")
    return codec.decode(step.result or "null", f"signal {name!r}")


async def result(journal: Journal, id: UUID, timeout: float | None) -> Standing:
    journal.check_can_wait()
    await journal.load()
    name = f"{RESERVED}result:{id}"
    if timeout is not None:
        # Numbered, so that waiting again after a timeout is a new wait, in a replay too.
        journal.timed_waits[id] += 1
        name += f":{journal.timed_waits[id]}"
    if name in journal.history.steps or id not in journal.history.seen:
        step = await _wait(journal, name, "result", timeout, [id])
        if step.failure and step.failure.type == "TimeoutError":
            raise still_running(id, timeout)
    return journal.history.seen[id]


async def all_results(journal: Journal, ids: Sequence[UUID]) -> list[Standing]:
    journal.check_can_wait()
    await journal.load()
    seen = journal.history.seen
    if unseen := [id for id in dict.fromkeys(ids) if id not in seen]:
        await _wait(journal, _name("wait_all", unseen), "wait_all", None, unseen)
    return [seen[id] for id in ids]


async def any_result(journal: Journal, ids: Sequence[UUID]) -> tuple[int, Standing]:
    journal.check_can_wait()
    step = await _wait(journal, _name("wait_any", ids), "wait_any", None, list(dict.fromkeys(ids)))
    winner = UUID(json.loads(step.result or "null"))
    return ids.index(winner), journal.history.seen[winner]


def _name(kind: StepKind, ids: Sequence[UUID]) -> str:
    digest = hashlib.blake2b(b"".join(sorted(id.bytes for id in ids)), digest_size=8)
    return f"{RESERVED}{kind}:{digest.hexdigest()}"


async def _wait(
    journal: Journal, name: str, kind: StepKind, seconds: float | None, targets: Sequence[UUID] = ()
) -> Step:
    if step := await journal.recorded(name, kind):
        return step
    run = journal.run
    if run.id in targets:
        raise WorkflowError(
            "an activity cannot wait for its own result: check the handle's id, and give a child "
            "an idempotency key that differs from its parent's"
        )
    wait = Wait(run.id, run.claim.token, name, kind, seconds, targets)
    journal.gate.stir()
    try:
        with journal.recorder.nudges(run.id) as bell:
            return await _until_over(journal, wait, bell)
    finally:
        journal.gate.stir()


async def _until_over(journal: Journal, wait: Wait, bell: Bell) -> Step:
    """Try when nudged, and at every poll in case a nudge was lost. A park is raised by `_try`."""
    run, gate = journal.run, journal.gate
    grace_ends = time.monotonic() + journal.grace()
    while True:
        with gate.patient():
            state = await _try(journal, wait)
            if state.over:
                return await _outcome(journal, wait)
            now = time.monotonic()
            left = math.inf if state.seconds_left is None else state.seconds_left
            poll = run.executor.settings.poll_interval + journal.recorder.pause_between_tries(
                run.id
            )
            if wait.kind == "sleep":
                # A sleep knows at once whether it will outlast the grace.
                grace_ends = math.inf if left <= journal.grace() else now
            if now < grace_ends:
                await bell.wait(min(left, poll, grace_ends - now))
                continue
        deadline = now + left
        with gate.idle(wait.name):
            while not await bell.wait(min(deadline - now, poll)):
                now = time.monotonic()
                # Polls could put a park off for ever, and parking looks for itself.
                if now >= deadline or not gate.about_to_park:
                    break


async def _try(journal: Journal, wait: Wait) -> WaitState:
    run = journal.run
    journal.check_open()
    size = _BYTES_PER_TARGET * len(wait.targets)
    state = await journal.gate.seen_through(journal.recorder.waits.add((run, wait), size))
    journal.check_claim()
    if state.missing:
        raise ActivityNotFoundError(state.missing, run.executor.storage.queue)
    return state


async def _outcome(journal: Journal, wait: Wait) -> Step:
    if wait.kind == "sleep":
        return Step(wait.name, wait.kind, "null")
    await journal.read(wait)
    return journal.history.steps[wait.name]
