"""One replay of one recording, by the code that a worker would replay it with."""

import asyncio
import copy
import json
import time
from datetime import UTC, datetime
from typing import Any, cast

from runnerq.activities.handles import current_run
from runnerq.activities.payloads import Codec
from runnerq.errors import SerializationError
from runnerq.events import ActivityStarted
from runnerq.observing.bus import Bus
from runnerq.observing.hooks import Observers
from runnerq.replay import findings
from runnerq.replay.context import WatchedContext
from runnerq.replay.findings import Finding
from runnerq.replay.journal import WatchedJournal
from runnerq.replay.recording import Recording
from runnerq.replay.stand_in import NotRecordedError, StandIn
from runnerq.replay.trail import Trail
from runnerq.storage.messages import Claim
from runnerq.storage.protocol import Storage
from runnerq.worker import execution
from runnerq.worker.execution import Registration
from runnerq.worker.executor import Executor
from runnerq.worker.run import Run
from runnerq.worker.settings import Settings
from runnerq.worker.supervision import Supervisor
from runnerq.worker.workflow.recorder import Recorder
from runnerq.worker.workflow.workflow import Workflow

EXECUTOR_ID = "replay-check"
SECONDS_TO_UNWIND = 0.2

_SETTINGS = Settings(
    concurrency=1,
    lease=60,
    heartbeat=10,
    reaper_interval=5,
    reaper_batch_size=1,
    poll_interval=1,
    wait_grace=0,
    shutdown_grace=0,
    max_activity_depth=32,
    retention=None,
)


class _RehearsedRun(Run):
    async def confirm_claim(self) -> None:
        """Every step asks this first, so none is called even if it gets past the journal."""
        raise NotRecordedError


class _NoResult:
    def encode(self, *_arguments: object) -> str:
        return "null"


def check_input(recording: Recording, registration: Registration) -> list[Finding]:
    """All that can be checked of an activity with no records, whose handler may be plain work."""
    if registration.takes_input and not (recording.input is None and registration.has_default):
        try:
            registration.input.decode(recording.input or "null", registration.input_label)
        except SerializationError as error:
            return [findings.finding(recording, "does_not_fit", None, str(error))]
    return []


async def rehearse(
    recording: Recording, registration: Registration, deps: Any, timeout: float
) -> list[Finding]:
    deadline = time.monotonic() + timeout
    found = findings.judge(await _follow(recording, registration, deps, timeout, guessing=False))
    if findings.is_ambiguous(found):
        left = deadline - time.monotonic()
        guessed = await _follow(recording, registration, deps, left, guessing=True)
        return findings.settle(found, guessed)
    return found


async def _follow(
    recording: Recording, registration: Registration, deps: Any, timeout: float, *, guessing: bool
) -> Trail:
    trail = Trail(recording)
    registration = copy.copy(registration)
    registration.output = cast(Codec, _NoResult())
    run = _run_of(recording, deps)
    recorder = Recorder(run.executor)
    workflow = Workflow(run, registration.activity, recorder)
    journal = workflow.opened = WatchedJournal(run, recorder, trail, guessing)

    async def call() -> None:
        current_run.set(workflow)
        try:
            await execution._call(run, registration, recorder, WatchedContext(workflow))
        except BaseException as error:
            if not journal.ended.done():
                trail.error = error
        journal.end()

    others = asyncio.all_tasks()
    run.task = asyncio.create_task(call())
    await asyncio.wait([journal.ended], timeout=timeout)
    trail.hung = not journal.ended.done()
    journal.end()
    journal.gate.close()
    journal.gate.parked_on = (EXECUTOR_ID,)  # so a thread unwinds past `except Exception`
    # The run never counts as ended: its handles would then act for themselves, and for real.
    run.signal._abort("shutdown")
    if left := asyncio.all_tasks() - others:
        for task in left:
            task.cancel()
        await asyncio.wait(left, timeout=SECONDS_TO_UNWIND)
    recorder.abandon()
    return trail


def _run_of(recording: Recording, deps: Any) -> Run:
    bus = Bus()
    executor = Executor(
        id=EXECUTOR_ID,
        storage=cast(Storage, StandIn(recording)),
        settings=_SETTINGS,
        bus=bus,
        observers=Observers(bus, []),
        deps=deps,
        supervisor=Supervisor(bus, EXECUTOR_ID, recording.queue),
    )
    started = ActivityStarted(
        at=datetime.now(UTC),
        activity_id=recording.id,
        activity_type=recording.type,
        queue=recording.queue,
        seq=3,  # any start but the first has records to load
        attempt=recording.attempt,
        executor_id=EXECUTOR_ID,
        root_id=recording.root_id,
        parent_id=recording.parent_id,
        claim_lag=0,
    )
    claim = Claim(
        started,
        token=0,
        depth=recording.depth,
        max_attempts=None,
        timeout=None,
        retry_delay=1,
        max_retry_delay=1,
        metadata=json.dumps(recording.metadata),
        input=recording.input,
        generation=recording.generation,
        key=recording.key,
    )
    return _RehearsedRun(executor, claim, 0, lambda _: None)
