"""Counters and histograms, as a fold of events.

This runs three times for every activity, so it adds to plain numbers and takes no lock. A reader
in another thread copies each dictionary before it looks inside.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from runnerq import events as ev
from runnerq.exporters import _catalogue as metrics
from runnerq.exporters._catalogue import CATALOGUE, QUEUE, TYPE, Labels, Metric
from runnerq.exporters._sampled import SAMPLED

if TYPE_CHECKING:
    from opentelemetry.trace import Span


class Histogram(Protocol):
    """One series of a histogram, kept as its exporter needs it."""

    def observe(self, value: float, span: "Span | None" = None) -> None:
        """Count a value, and offer its span as an exemplar."""

    def illustrate(self, value: float, span: "Span") -> None:
        """Offer an exemplar for a value that was counted before its span began."""


H = TypeVar("H", bound=Histogram)
_COUNTERS = [metric for metric in CATALOGUE if metric.kind == "counter"]


class TypeCounts(Generic[H]):
    """All the series of one activity type on one queue, each there from the start."""

    def __init__(self, labels: Labels, new_histogram: Callable[[Metric, Labels], H]) -> None:
        self.totals = {metric: 0 for metric in _COUNTERS if metric.labels == TYPE}
        self.variants = {
            metric: dict.fromkeys(metric.variants, 0) for metric in _COUNTERS if metric.variants
        }
        self.histograms = {
            metric: new_histogram(metric, labels)
            for metric in CATALOGUE
            if metric.kind == "histogram"
        }


class Counts(Generic[H]):
    """Totals for any number of workers and clients. They outlive them, as counters must."""

    def __init__(self, new_histogram: Callable[[Metric, Labels], H]) -> None:
        self._new_histogram = new_histogram
        self._types: dict[Labels, TypeCounts[H]] = {}
        self._others: dict[Metric, dict[Labels, int]] = {
            metric: {} if metric.labels else {(): 0}
            for metric in _COUNTERS
            if metric.labels in (QUEUE, ())
        }

    def expect(self, queue: str, types: Iterable[str]) -> None:
        """Start these series at 0, so that `rate()` sees their first increase."""
        for type in types:
            self._add_type((queue, type))
        for metric, series in self._others.items():
            if metric.labels:
                series.setdefault((queue,), 0)

    def record(self, event: Any) -> None:
        if fold := _BY_TYPE.get(type(event)):
            labels = event.queue, event.activity_type
            fold(self._types.get(labels) or self._add_type(labels), event)
        elif isinstance(event, ev.WorkerError):
            self.add(metrics.STORAGE_ERRORS, (event.queue,))
        elif isinstance(event, ev.HeartbeatFailed):
            self.add(metrics.HEARTBEAT_FAILURES, (event.queue,))
        elif isinstance(event, ev.RetentionSwept):
            self.add(metrics.SWEPT, (event.queue,), event.activities)
        elif isinstance(event, ev.ListenerError):
            self.add(metrics.LISTENER_ERRORS, ())

    def add(self, metric: Metric, labels: Labels, amount: int = 1) -> None:
        self._others[metric][labels] = self._others[metric].get(labels, 0) + amount

    def totals(self, metric: Metric) -> dict[Labels, float]:
        if metric in self._others:
            return dict(self._others[metric])
        types = self._types.copy().items()
        if not metric.variants:
            return {labels: counts.totals[metric] for labels, counts in types}
        return {
            (*labels, variant): total
            for labels, counts in types
            for variant, total in counts.variants[metric].items()
        }

    def histograms(self, metric: Metric) -> dict[Labels, H]:
        return {labels: counts.histograms[metric] for labels, counts in self._types.copy().items()}

    def _add_type(self, labels: Labels) -> TypeCounts[H]:
        return self._types.setdefault(labels, TypeCounts(labels, self._new_histogram))


def _submitted(counts: TypeCounts[H], event: ev.ActivitySubmitted) -> None:
    counts.totals[metrics.SUBMITTED] += 1
    if event.parent_id is not None:
        counts.totals[metrics.SPAWNED] += 1
        counts.totals[metrics.COMPENSATIONS] += event.compensates


def _started(counts: TypeCounts[H], event: ev.ActivityStarted) -> None:
    counts.totals[metrics.STARTED] += 1
    counts.histograms[metrics.CLAIM_LAG].observe(event.claim_lag)


def _ended(counts: TypeCounts[H], event: ev.RunEnded) -> None:
    if SAMPLED and (run := SAMPLED.get((event.activity_id, event.attempt))):
        counts.histograms[metrics.DURATION].observe(event.duration, run.span)
        counts.histograms[metrics.CLAIM_LAG].illustrate(run.claim_lag, run.span)
    else:
        counts.histograms[metrics.DURATION].observe(event.duration)


def _attempt_failed(counts: TypeCounts[H], event: ev.AttemptFailed) -> None:
    """In one of four counters, and as a dead letter too if it was the last: as in a snapshot."""
    if event.cause == "error":
        metric = metrics.FAILED if isinstance(event, ev.ActivityFailed) else metrics.RETRIED
    else:
        metric = metrics.TIMED_OUT if event.cause == "timeout" else metrics.LEASES_EXPIRED
    counts.totals[metric] += 1
    if isinstance(event, ev.ActivityDeadLetter):
        counts.totals[metrics.DEAD_LETTERED] += 1
    if isinstance(event, ev.ActivityFailed | ev.ActivityDeadLetter):
        counts.totals[metrics.COMPENSATIONS_FAILED] += event.compensates


def _aborted(counts: TypeCounts[H], event: ev.RunAborted) -> None:
    counts.variants[metrics.ABORTED][event.reason] += 1


def _checkpointed(counts: TypeCounts[H], event: ev.StepCompleted | ev.StepFailed) -> None:
    metric = metrics.STEPS_FAILED if isinstance(event, ev.StepFailed) else metrics.STEPS_COMPLETED
    counts.variants[metric][event.kind] += 1
    if event.duration is not None:
        run = SAMPLED.get((event.activity_id, event.attempt)) if SAMPLED else None
        counts.histograms[metrics.STEP_DURATION].observe(event.duration, run.span if run else None)


def _by_its_count(metric: Metric) -> Callable[[TypeCounts[Any], Any], None]:
    def count(counts: TypeCounts[Any], event: Any) -> None:
        counts.totals[metric] += event.count

    return count


def _one_more(metric: Metric) -> Callable[[TypeCounts[Any], ev.Event], None]:
    def count(counts: TypeCounts[Any], _event: ev.Event) -> None:
        counts.totals[metric] += 1

    return count


_BY_TYPE: dict[type[ev.Event], Callable[[TypeCounts[Any], Any], None]] = {
    ev.ActivitySubmitted: _submitted,
    ev.ActivityStarted: _started,
    ev.ActivityCompleted: _one_more(metrics.COMPLETED),
    ev.ActivityRetrying: _attempt_failed,
    ev.ActivityRequeued: _attempt_failed,
    ev.ActivityFailed: _attempt_failed,
    ev.ActivityDeadLetter: _attempt_failed,
    ev.ActivityReleased: _one_more(metrics.RELEASED),
    ev.ActivityParked: _one_more(metrics.PARKED),
    ev.ActivityWoken: _one_more(metrics.WOKEN),
    ev.ActivityCancelled: _one_more(metrics.CANCELLED),
    ev.ActivityRedriven: _one_more(metrics.REDRIVEN),
    ev.SignalReceived: _one_more(metrics.SIGNALS),
    ev.StepCompleted: _checkpointed,
    ev.StepFailed: _checkpointed,
    ev.ClaimLost: _one_more(metrics.CLAIMS_LOST),
    ev.RunAborted: _aborted,
    ev.RunEnded: _ended,
    ev.TicksSkipped: _by_its_count(metrics.TICKS_SKIPPED),
    ev.ActivitySnoozed: _one_more(metrics.SNOOZED),
    ev.ActivityContinued: _one_more(metrics.CONTINUED),
    ev.StepRetrying: _one_more(metrics.STEPS_RETRIED),
    ev.MessageSent: _one_more(metrics.MESSAGES_SENT),
    ev.MessageRejected: _one_more(metrics.MESSAGES_REJECTED),
    ev.MessagesHandedOn: _by_its_count(metrics.MESSAGES_HANDED_ON),
    ev.ItemsEmitted: _by_its_count(metrics.ITEMS_EMITTED),
}
