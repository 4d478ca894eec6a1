"""A worker's state and counters are a fold of its bus: nothing else counts."""

from datetime import datetime
from typing import Any
from uuid import UUID

from runnerq import events as ev
from runnerq.data.snapshots import ExecutorCounters, ExecutorState, RunningActivity
from runnerq.observing.bus import Bus


class Tally:
    """Listens before any other listener, so that they all see a snapshot that has their event."""

    def __init__(self, bus: Bus) -> None:
        self.started_at: datetime | None = None
        self._draining = False
        # By start, because an activity can be claimed again while its old run is still alive.
        self._running: dict[tuple[UUID, int], ev.ActivityStarted] = {}
        self._counts: dict[str, Any] = ExecutorCounters().to_dict()
        bus.subscribe(ev.WorkerStarted, self._worker_started)
        bus.subscribe(ev.WorkerDraining, self._worker_draining)
        bus.subscribe(ev.ActivityStarted, self._started)
        bus.subscribe(ev.RunEnded, self._ended)
        bus.subscribe(ev.AttemptFailed, self._attempt_failed)
        self._count(bus, ev.ActivityCompleted, "succeeded")
        self._count(bus, ev.ClaimLost, "claims_lost")
        self._count(bus, ev.HeartbeatFailed, "heartbeat_failures")

    def state(self) -> ExecutorState:
        running = tuple(
            RunningActivity(
                id=start.activity_id,
                type=start.activity_type,
                attempt=start.attempt,
                started_at=start.at,
            )
            for start in list(self._running.values())  # a copy, for callers in other threads
        )
        return ExecutorState(running=running, draining=self._draining)

    def counters(self) -> ExecutorCounters:
        return ExecutorCounters(**self._counts)

    def _count(self, bus: Bus, kind: type[ev.Event], counter: str) -> None:
        def increment(_event: ev.Event) -> None:
            self._counts[counter] += 1

        bus.subscribe(kind, increment, takes_errors=False)

    def _worker_started(self, event: ev.WorkerStarted) -> None:
        self.started_at = event.at

    def _worker_draining(self, _event: ev.WorkerDraining) -> None:
        self._draining = True

    def _started(self, event: ev.ActivityStarted) -> None:
        self._running[event.activity_id, event.seq] = event
        self._counts["claimed"] += 1
        self._counts["last_claim_lag_ms"] = event.claim_lag * 1000

    def _ended(self, event: ev.RunEnded) -> None:
        del self._running[event.activity_id, event.started_seq]

    def _attempt_failed(self, event: ev.AttemptFailed) -> None:
        if event.cause == "lease_expired":
            return
        if event.cause == "timeout":
            self._counts["timed_out"] += 1
        else:
            self._counts["failed" if isinstance(event, ev.ActivityFailed) else "retried"] += 1
        if isinstance(event, ev.ActivityDeadLetter):
            self._counts["dead_lettered"] += 1
