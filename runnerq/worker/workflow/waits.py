"""Durable waits. One stays in the process for `wait_grace`, and then parks its run."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from runnerq.activities.payloads import Codec
from runnerq.data.records import StepKind
from runnerq.errors import ActivityNotFoundError, SignalTimeoutError, WorkflowError
from runnerq.runtime.tasks import Bell
from runnerq.storage.messages import Step, Wait, WaitState
from runnerq.worker.workflow.journal import Journal

_BYTES_PER_TARGET = 40


async def sleep(journal: Journal, name: str, seconds: float) -> None:
    journal.check_can_wait()
    await wait(journal, journal.use_name(name), "sleep", seconds)


async def signal(journal: Journal, name: str, codec: Codec, timeout: float | None) -> Any:
    journal.check_can_wait()
    step = await wait(journal, journal.use_name(name), "signal", timeout)
    if step.failure:
        raise SignalTimeoutError(f"signal {name!r} did not come before its timeout")
    return codec.decode(step.result or "null", f"signal {name!r}")


async def withdraw(journal: Journal, abandoned: Sequence[Wait]) -> None:
    """Close waits that no run will come back to."""
    if abandoned:
        if journal.tries:  # one that is still on its way would open its wait again
            await asyncio.wait(journal.tries)
        await asyncio.gather(*(_send(journal, each._replace(mode="drop")) for each in abandoned))
        journal.check_claim()


async def wait(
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
    racers = strand.racers() if (strand := journal.strand) else []
    request = Wait(
        run.id, run.claim.token, name, kind, seconds, targets, "peek" if racers else "end"
    )
    for racer in racers:
        racer.open_waits[name] = request
    with journal.gate.waiting(), journal.recorder.nudges(run.id) as bell:
        return await _until_over(journal, request, bell)


async def _until_over(journal: Journal, wait: Wait, bell: Bell) -> Step:
    """Try when nudged, and at every poll in case a nudge was lost. A park is raised by `_try`."""
    run, gate = journal.run, journal.gate
    grace_ends = time.monotonic() + gate.grace()
    while True:
        with gate.patient():
            state = await _try(journal, wait)
            if state.ready_at is not None and (strand := journal.strand):
                async with journal.turns.taken(strand, state.ready_at):
                    await strand.may_begin()
                    if (state := await _try(journal, wait._replace(mode="end"))).over:
                        return await _outcome(journal, wait)
            if state.over:
                return await _outcome(journal, wait)
            now = time.monotonic()
            left = math.inf if state.seconds_left is None else state.seconds_left
            poll = run.executor.settings.poll_interval + journal.recorder.pause_between_tries(
                run.id
            )
            if wait.kind == "sleep":
                # A sleep knows at once whether it will outlast the grace.
                grace_ends = math.inf if left <= gate.grace() else now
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
    state = await _send(journal, wait)
    journal.check_claim()
    if state.missing:
        raise ActivityNotFoundError(state.missing, run.executor.storage.queue)
    return state


def _send(journal: Journal, wait: Wait) -> asyncio.Future[WaitState]:
    sent = journal.recorder.waits.add((journal.run, wait), _BYTES_PER_TARGET * len(wait.targets))
    journal.tries.add(sent)
    sent.add_done_callback(journal.tries.remove)
    return journal.gate.seen_through(sent)


async def _outcome(journal: Journal, wait: Wait) -> Step:
    if wait.kind == "sleep":
        return Step(wait.name, wait.kind, "null")
    await journal.read(wait)
    return journal.history.steps[wait.name]
