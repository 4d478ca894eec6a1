"""From a history to the state that it leaves. The SQL function `runnerq.append` mirrors this."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from runnerq import events as ev
from runnerq.data.records import ActivityRecord, Status
from runnerq.errors import ConfigurationError


def fold(events: Iterable[ev.ActivityEvent]) -> ActivityRecord:
    """The activity that a whole history describes, which equals its stored row."""
    history = iter(events)
    first = next(history, None)
    if not isinstance(first, ev.ActivitySubmitted | ev.ActivityContinued):
        raise ConfigurationError(
            "fold needs a whole history, which begins with ActivitySubmitted or "
            "ActivityContinued: "
            "this one is empty or has been trimmed"
        )
    record = _beginning(first)
    for event in history:
        if event.activity_id != record.id or event.seq != record.seq + 1:
            raise ConfigurationError(
                f"fold needs one activity's events in order: event {record.seq} of {record.id} "
                f"is followed by event {event.seq} of {event.activity_id}"
            )
        if isinstance(event, ev.ActivityContinued):
            record = _beginning(event)
        else:
            record = replace(record, seq=event.seq, **_changes(event))
    return record


def _beginning(event: ev.ActivitySubmitted | ev.ActivityContinued) -> ActivityRecord:
    continued = event if isinstance(event, ev.ActivityContinued) else None
    return ActivityRecord(
        id=event.activity_id,
        queue=event.queue,
        type=event.activity_type,
        priority=event.priority,
        seq=event.seq,
        attempt=0,
        attempts_spent=0,
        max_attempts=event.max_attempts,
        depth=event.depth,
        root_id=event.root_id,
        parent_id=event.parent_id,
        created_at=continued.created_at if continued else event.at,
        finished_at=None,
        timeout=event.timeout,
        retry_delay=event.retry_delay,
        max_retry_delay=event.max_retry_delay,
        executor_id=continued.executor_id if continued else None,
        idempotency_key=event.idempotency_key,
        metadata=event.metadata,
        last_error=None,
        generation=continued.generation if continued else 0,
        compensates=event.compensates,
        key=event.key,
        ordered=event.ordered,
        debounce=event.debounce,
        max_debounce=event.max_debounce,
        **_queued(event.at, event.due_at),
    )


def _changes(event: ev.ActivityEvent) -> dict[str, Any]:  # noqa: C901 - a case for each
    match event:
        case ev.ActivityStarted():
            run = {"attempt": event.attempt, "executor_id": event.executor_id}
            return {"status": Status.RUNNING, "version": event.version, **run}
        case ev.ActivityRepinned():
            return {"version": event.version}
        case ev.ActivityCompleted():
            return _finished(event, Status.COMPLETED)
        case ev.ActivityRetrying() | ev.ActivityRequeued():
            return _spent(event) | _queued(event.at, event.due_at)
        case ev.ActivityFailed():
            return _spent(event) | _finished(event, Status.FAILED)
        case ev.ActivityDeadLetter():
            return _spent(event) | _finished(event, Status.DEAD_LETTER)
        case ev.ActivityCancelled():
            return _finished(event, Status.CANCELLED)
        case ev.ActivityParked():
            return {"status": Status.WAITING, "due_at": event.due_at}
        case (
            ev.ActivityReleased()
            | ev.ActivitySnoozed()
            | ev.ActivityWoken()
            | ev.ActivityRescheduled()
            | ev.ActivityDebounced()
        ):
            return _queued(event.at, event.due_at)
        case ev.ActivityRedriven():
            fresh = {"attempt": 0, "attempts_spent": 0, "finished_at": None}
            if event.generation is not None:
                fresh |= {"generation": event.generation, "version": None}
            return fresh | _queued(event.at, event.due_at)
        case ev.PriorityChanged():
            return {"priority": event.priority}
        case _:
            return {}


def _queued(now: datetime, due_at: datetime) -> dict[str, Any]:
    return {"status": Status.SCHEDULED if due_at > now else Status.PENDING, "due_at": due_at}


def _finished(event: ev.ActivityEvent, status: Status) -> dict[str, Any]:
    return {"status": status, "finished_at": event.at}


def _spent(event: ev.AttemptFailed) -> dict[str, Any]:
    return {"attempts_spent": event.attempt, "last_error": event.failure}
