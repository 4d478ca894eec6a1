"""A worker's parts without its loops: one run at a time, on the test's own connection."""

import asyncio
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from asgiref.sync import async_to_sync, sync_to_async
from django.db import connections

from runnerq.activities.definition import Activity, checked_activity
from runnerq.django import conf, discovery
from runnerq.django.storage import DjangoStorage
from runnerq.django.testing import transactions
from runnerq.errors import ConfigurationError
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.storage.messages import Claim, Outcome, Write
from runnerq.worker import Worker
from runnerq.worker.execution import execute
from runnerq.worker.run import Run
from runnerq.worker.upkeep.schedules import Scheduler
from runnerq.worker.workflow.recorder import Recorder

LEASE = 86_400  # nothing renews it, and a test may be waiting in a debugger
MOST_RUNS = 1000  # of one activity, in one drain
VERSION = "test"


def drain(
    *activities: Activity[Any, Any],
    skip: Duration | datetime | None = None,
    raise_errors: bool = True,
    deps: Any = None,
) -> int:
    """Run all that is due, until nothing more would start unless time passed.

    Args:
        activities: Served beside the apps' own, and in place of any with the same name.
        skip: First move RunnerQ's clock by a duration, or to a moment. Python's does not move.
        raise_errors: Raise the exception of the first run that fails, even if it will be retried.
        deps: What handlers get as `ctx.deps`.

    Returns:
        How many runs there were.
    """
    found, queues = discovery.served()
    replaced = {checked_activity(each).name for each in activities}
    served = [*activities, *(each for each in found if each.name not in replaced)]
    with transactions.as_outside_a_test():
        drainer = _Drainer(served, _Lender(connections.all()), raise_errors, deps)
        async_to_sync(drainer.drain)(queues, skip)
    if drainer.error:
        raise drainer.error
    return drainer.runs.total()


async def adrain(*activities: Activity[Any, Any], **settings: Any) -> int:
    """`drain`, for an async test."""
    return await sync_to_async(drain)(*activities, **settings)


class _Lender:
    """Gives each thread in turn the test's connections, and sees what each run raises."""

    def __init__(self, wrappers: list[Any]) -> None:
        self.raised: BaseException | None = None
        self._wrappers = wrappers
        self._turn = threading.Lock()

    @contextlib.contextmanager
    def around_run(self, _ctx: object) -> Iterator[None]:
        self.raised = None
        try:
            yield
        except BaseException as error:
            self.raised = error

    @contextlib.contextmanager
    def around_thread(self, _ctx: object) -> Iterator[None]:
        with self._turn, contextlib.ExitStack() as stack:
            for wrapper in self._wrappers:
                connections[wrapper.alias] = wrapper
                wrapper.inc_thread_sharing()
                stack.callback(wrapper.dec_thread_sharing)
            yield


class _Drainer:
    def __init__(
        self, served: list[Activity[Any, Any]], lender: _Lender, raise_errors: bool, deps: Any
    ) -> None:
        self.runs: Counter[UUID] = Counter()
        self.error: BaseException | None = None
        self._conf = conf.current()
        self._served = served
        self._lender = lender
        self._raise_errors = raise_errors
        self._deps = deps

    async def drain(self, queues: list[str], skip: Duration | datetime | None) -> None:
        database = DjangoStorage(self._conf).database
        if skip is not None:
            await self._skip(skip)
        before = None
        while before != (before := self.runs.total()):
            in_use = [row[0] for row in await database.fetch("queues_in_use")]
            for queue in dict.fromkeys([*queues, *in_use]):
                await self._drain_queue(queue)
                if self.error:
                    return

    async def _skip(self, skip: Duration | datetime) -> None:
        database, label = DjangoStorage(self._conf).database, "the time to skip"
        moment = checks.moment(label, skip) if isinstance(skip, datetime) else None
        seconds = None if moment else checks.seconds(label, skip)
        await database.fetch("install_test_clock")
        ((moved,),) = await database.fetch("skip_test_time", seconds, moment)
        if not moved:
            raise ConfigurationError(f"time only goes forward, and {skip} has passed")

    async def _drain_queue(self, queue: str) -> None:
        storage = DjangoStorage(replace(self._conf, queue=queue), for_worker=True)
        worker = Worker(
            storage,
            self._served,
            lease=LEASE,
            wait_grace=0,
            plugins=(),
            deps=self._deps,
            version=VERSION,
        )
        worker.observe(self._lender)
        executor, served = worker._executor, worker._registrations
        recorder = Recorder(executor)

        async def exchange(outcomes: list[Outcome], wanted: int) -> Sequence[Claim]:
            turn = (outcomes, list(served), wanted, LEASE, worker._deployment(served))
            return (await storage.exchange(Write(worker.id), *turn)).claims

        try:
            await Scheduler(executor).look()
            while not self.error and (claims := await exchange([], 1)):
                run = Run(executor, claims[0], time.monotonic(), on_abort=lambda _run: None)
                work = execute(run, served[run.claim.started.activity_type], recorder)
                await self._within_timeout(run, asyncio.create_task(work))
                await storage.database.run(transactions.roll_back_leftovers)
                await exchange([run.outcome] if run.outcome and not run.lost else [], 0)
                self._judge(run)
        finally:
            recorder.abandon()
        ((unserved,),) = await storage.database.fetch("unserved_type", queue, list(served))
        if unserved and self._raise_errors and not self.error:
            self.error = ConfigurationError(
                f"{unserved!r} is due, but no worker would run it: define it in an app's "
                "activities.py or tasks.py, or pass it to drain()"
            )

    async def _within_timeout(self, run: Run, task: asyncio.Task[None]) -> None:
        run.task = task
        await asyncio.wait([task], timeout=run.claim.timeout)
        run.abort("timeout")  # which does nothing to one that has its outcome
        await task

    def _judge(self, run: Run) -> None:
        self.runs[run.id] += 1
        ending = run.outcome and run.outcome.ending
        if ending and ending.failure and self._raise_errors:
            timed_out = ending.cause == "timeout"
            self.error = TimeoutError(ending.failure.message) if timed_out else self._lender.raised
        elif self.runs[run.id] >= MOST_RUNS:
            self.error = ConfigurationError(
                f"{run.claim.started.activity_type!r} is still due after {MOST_RUNS} runs, "
                "so the drain would never end: give it a delay"
            )
