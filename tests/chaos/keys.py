"""Bursts of submits that press on a key's limits, its line and its debounce, and their rules.

The ledger has when each run began, and when it was about to return. A run whose result was stored
held its claim for all of that time, so such runs must obey the limits by the workers' own clock.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from math import inf
from uuid import UUID

from runnerq import events
from tests.chaos import workflows

# A start is dated by the beginning of its claim's statement, which is a little before the check.
CLAIM_TAKES = timedelta(seconds=0.2)


@dataclass
class Burst:
    """Submits of one type and key. `acknowledged` stays infinite if any was not."""

    activity: object
    key: str
    sent: float
    acknowledged: float = inf
    ids: list[UUID] = field(default_factory=list)


@dataclass(order=True)
class Span:
    began: float
    ended: float
    first_began: float  # of any of the activity's runs
    id: UUID
    input: object


def spans(evidence, activity):
    """For each key, in order of time, the runs whose results were stored."""
    first, by_key = defaultdict(lambda: inf), defaultdict(list)
    for id, began in evidence.ledger["began"]:
        first[id] = min(first[id], began)
    for id, run, type, key, input, began, ended in evidence.ledger["span"]:
        result = evidence.result(UUID(id))
        if type == activity.name and result and result.run == run:
            by_key[key].append(Span(began, ended, first[id], UUID(id), input))
    return {key: sorted(each) for key, each in by_key.items()}


def bursts(evidence, activity):
    return [burst for burst in evidence.producer.bursts if burst.activity is activity]


def key_limit_holds(evidence):
    """no key runs more at once than its limit"""
    for key, runs in spans(evidence, workflows.capped).items():
        for run in runs:
            at_once = sum(other.began <= run.began < other.ended for other in runs)
            if at_once > workflows.KEY_LIMIT:
                yield f"{key} had {at_once} running when {run.id} began"


def key_rate_holds(evidence):
    """no key starts more in a window than its rate"""
    count, seconds = workflows.KEY_RATE
    starts = defaultdict(list)
    for event in evidence.producer.feed:
        if event.activity_type == workflows.metered.name and isinstance(
            event, events.ActivityStarted
        ):
            starts[evidence.history(event.activity_id)[0].key].append(event.at)
    for key, times in starts.items():
        times.sort()
        for first, last in zip(times, times[count:], strict=False):
            if last - first < timedelta(seconds=seconds) - CLAIM_TAKES:
                yield f"{key} started {count + 1} in {last - first}"


def lines_keep_order(evidence):
    """no two in a line overlap, even through retries and parks, and none overtakes another"""
    lines = spans(evidence, workflows.in_line)
    for key, line in [*lines.items(), *spans(evidence, workflows.reindex).items()]:
        for ahead, behind in itertools.pairwise(line):
            if behind.first_began < ahead.ended:
                yield f"{key}: {behind.id} began before {ahead.id} had ended"
    submitted = {
        id: (burst, place)
        for burst in bursts(evidence, workflows.in_line)
        for place, id in enumerate(burst.ids)
    }
    for key, line in lines.items():
        ran = [(run.id, *submitted[run.id]) for run in line if run.id in submitted]
        for (id, burst, place), (next_id, other, other_place) in itertools.combinations(ran, 2):
            if other_place < place if other is burst else other.acknowledged < burst.sent:
                yield f"{key}: {id} overtook {next_id}"


def last_input_runs(evidence):
    """the last debounced input runs, and runs last"""
    runs = spans(evidence, workflows.reindex)
    for burst in bursts(evidence, workflows.reindex):
        edits = [run.input[1] for run in runs.get(burst.key, [])]
        in_order = edits == sorted(set(edits)) and edits[-1:] == [workflows.BURST - 1]
        if burst.acknowledged < inf and not in_order:
            yield f"{burst.key} ran with edits {edits}"


RULES = [key_limit_holds, key_rate_holds, lines_keep_order, last_input_runs]
