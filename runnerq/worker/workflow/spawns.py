"""Children, which are stored together with the checkpoint that names them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from runnerq.activities.definition import Activity, checked_activity
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.submission import prepared
from runnerq.errors import ConfigurationError, WorkflowError
from runnerq.rules.options import never_debounced
from runnerq.worker.workflow.journal import Journal


async def spawn(
    journal: Journal,
    activity: Activity[Any, Any],
    inputs: Sequence[Any],
    name: str,
    options: Mapping[str, Any],
) -> list[ActivityHandle[Any]]:
    name = journal.use_name(name)
    try:
        checked_activity(activity)
        step = await journal.recorded(name, "spawn")
        if step is None:
            with journal.performing():
                ids, duplicates = await _spawn_anew(journal, activity, inputs, name, options)
        else:
            recorded = json.loads(step.result or "{}")
            ids, duplicates = list(map(UUID, recorded["ids"])), set(recorded["duplicates"])
    except ConfigurationError as error:
        raise WorkflowError(f"spawn {name!r}: {error}") from error
    if len(ids) != len(inputs):
        raise WorkflowError(
            f"spawn {name!r} had {len(ids)} inputs when it was recorded and has {len(inputs)} now: "
            "compute the inputs in a step, so that every replay sees the same"
        )
    access = journal.recorder.access
    return [ActivityHandle(access, activity, id, n not in duplicates) for n, id in enumerate(ids)]


async def _spawn_anew(
    journal: Journal,
    activity: Activity[Any, Any],
    inputs: Sequence[Any],
    name: str,
    options: Mapping[str, Any],
) -> tuple[Sequence[UUID], set[int]]:
    """The children's ids, and the positions of those that a key found instead of creating."""
    run, executor = journal.run, journal.run.executor
    depth, deepest = run.claim.depth + 1, executor.settings.max_activity_depth
    if depth > deepest:
        raise WorkflowError(
            f"spawn {name!r} would be at depth {depth}, past max_activity_depth of {deepest}: "
            "flatten the tree, submit a new root from a step, or raise the setting"
        )
    options = never_debounced(options, "a child")
    with prepared(
        executor.storage,
        executor.observers,
        activity,
        inputs,
        options,
        run.id,
        depth,
        run.claim.key,
    ) as children:
        ids = await journal.gate.seen_through(journal.recorder.spawn(run, name, children))
        journal.check_claim()
    return ids, {n for n, child in enumerate(children) if child.id != ids[n]}
