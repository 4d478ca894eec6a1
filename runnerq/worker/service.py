"""A started worker: its loops while it serves, and its drain when it is told to stop."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any

from runnerq.events import WorkerDraining, WorkerStopped
from runnerq.runtime.tasks import Bell, Tasks
from runnerq.storage.messages import Beat, Deployment
from runnerq.worker import upkeep
from runnerq.worker.dispatcher import Dispatcher
from runnerq.worker.execution import Registration
from runnerq.worker.executor import Executor
from runnerq.worker.heartbeats import keep_leases
from runnerq.worker.progress import report_progress
from runnerq.worker.workflow.recorder import Recorder

# How the 3 s that stopping may take beyond the grace are shared out, in seconds past the grace.
CLAIMS_ANSWERED_BY = 0.3
RELEASED_BY = 1.2
HANDED_BACK_BY = 1.8
OBSERVERS_STOPPED_BY = 2.1
ALL_DONE_BY = 2.6
# An observer that hangs is not given the whole of a long grace.
HOOK_PATIENCE = 3.0


@dataclass(frozen=True, slots=True)
class StopSummary:
    """`remaining` counts the runs that were unfinished when the grace ran out.

    `error` is what one of the worker's own loops died of, if one did.
    """

    drained: bool
    remaining: int
    error: BaseException | None = None


class Service:
    """Every wait in the drain is measured from one deadline, which a later `stop` may advance."""

    def __init__(
        self,
        executor: Executor,
        registrations: Mapping[str, Registration],
        deployment: Deployment,
        on_stopped: Callable[[StopSummary], None],
    ) -> None:
        self._executor = executor
        self._on_stopped = on_stopped
        self._grace_ends = math.inf
        self._stirred = Bell()
        self._recorder = Recorder(executor)
        self._dispatcher = Dispatcher(self._recorder, registrations, deployment, self._stirred)
        supervisor, runs = executor.supervisor, self._dispatcher.runs
        self._handing_back = supervisor.tasks("release")
        self._draining = supervisor.tasks("drain")
        # Heartbeats outlast the rest, so that a long drain keeps its leases and hears of cancels.
        self._heartbeats = self._start("heartbeat", keep_leases(executor, runs))
        self._heartbeats.start(report_progress(executor, runs))
        self._upkeep = [
            self._start("reap", upkeep.reap(executor, runs)),
            self._start("schedules", upkeep.fire_schedules(executor)),
        ]
        if retention := executor.settings.retention:
            self._upkeep.append(self._start("retention", upkeep.sweep(executor, retention)))
        # It may be the heartbeats that died, so the drain ends while the leases still hold.
        settings = executor.settings
        supervisor.on_death = lambda: self.stop(min(settings.shutdown_grace, settings.lease / 2))

    def stop(self, grace: float) -> None:
        first_call = self._grace_ends == math.inf
        self._grace_ends = min(self._grace_ends, time.monotonic() + grace)
        self._stirred.ring()
        if first_call:
            self._dispatcher.stop_claiming()
            for loop in self._upkeep:
                loop.cancel()
            executor = self._executor
            executor.bus.publish(
                WorkerDraining(executor_id=executor.id, queue=executor.storage.queue)
            )
            self._draining.start(self._drain())

    def _start(self, operation: str, loop: Coroutine[Any, Any, None]) -> Tasks:
        tasks = self._executor.supervisor.tasks(operation)
        tasks.start(loop)
        return tasks

    async def _drain(self) -> None:
        executor, dispatcher = self._executor, self._dispatcher
        await self._until(lambda: dispatcher.idle, 0)
        # A claim that is still on its way would take back what is about to be released.
        await self._until(lambda: not dispatcher.claims_in_flight, CLAIMS_ANSWERED_BY)
        summary = StopSummary(drained=not dispatcher.runs, remaining=len(dispatcher.runs))
        try:
            dispatcher.stragglers.record_timeouts()
            for run in list(dispatcher.runs):
                run.abort("shutdown")
            await self._until(lambda: dispatcher.idle, RELEASED_BY)
            self._heartbeats.cancel()
            dispatcher.abandon()
            self._recorder.abandon()
            if executor.supervisor.error is not None:
                self._handing_back.start(self._hand_back())
                await self._finish(self._handing_back, HANDED_BACK_BY)
                self._handing_back.cancel()

            executor.bus.publish(
                WorkerStopped(
                    executor_id=executor.id,
                    queue=executor.storage.queue,
                    drained=summary.drained,
                    remaining=summary.remaining,
                )
            )
            await self._finish(executor.observers.tasks, OBSERVERS_STOPPED_BY, HOOK_PATIENCE)
            executor.observers.abandon()
            await self._finish(executor.bus.tasks, OBSERVERS_STOPPED_BY)
            executor.observers.call("flush")
            await self._finish(executor.observers.tasks, ALL_DONE_BY, HOOK_PATIENCE)
            executor.observers.abandon()
            await self._finish(executor.bus.tasks, ALL_DONE_BY)
            executor.bus.abandon()
            for cancelled in (*self._upkeep, self._heartbeats, dispatcher.tasks):
                await self._finish(cancelled, ALL_DONE_BY, 0.1)
        finally:
            self._on_stopped(replace(summary, error=executor.supervisor.error))

    async def _hand_back(self) -> None:
        """A reply that was never understood may have held claims, which only storage knows of."""
        executor = self._executor
        alive = [Beat(run.id, run.claim.token) for run in self._dispatcher.runs if not run.outcome]
        with executor.reporting("release"):
            events = await executor.deliver(
                "release", lambda write: executor.storage.release(write, alive), alone=True
            )
            executor.bus.publish_all(events)

    async def _finish(self, tasks: Tasks, past_grace: float, patience: float = math.inf) -> None:
        if tasks.running:
            waiting = asyncio.create_task(tasks.wait(min(patience, self._left(past_grace))))
            waiting.add_done_callback(lambda _: self._stirred.ring())
            await self._until(waiting.done, past_grace)
            waiting.cancel()

    async def _until(self, condition: Callable[[], bool], past_grace: float) -> None:
        while not condition() and (left := self._left(past_grace)) > 0:
            await self._stirred.wait(left)

    def _left(self, past_grace: float) -> float:
        return self._grace_ends + past_grace - time.monotonic()
