"""`ctx.compensate`, `ctx.keep` and `ctx.undo`. What a bad ending does is all in storage."""

import json
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from runnerq.activities.definition import Activity, checked_activity
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.submission import prepared
from runnerq.errors import ConfigurationError, WorkflowError
from runnerq.rules.options import behind_ancestor, never_debounced
from runnerq.worker.workflow import results
from runnerq.worker.workflow.journal import Journal

_NOT_FOR_COMPENSATIONS = ("idempotency_key", "on_duplicate", "delay", "run_at")


async def compensate(
    journal: Journal,
    activity: Activity[Any, Any],
    input: Any,
    name: str,
    options: Mapping[str, Any],
) -> None:
    name = journal.use_name(name)
    if refused := [each for each in _NOT_FOR_COMPENSATIONS if options.get(each) is not None]:
        raise WorkflowError(
            f"compensation {name!r} takes no {refused[0]}: it runs once, as soon as its turn comes"
        )
    if await journal.recorded(name, "compensate"):
        return
    run, executor = journal.run, journal.run.executor
    options = {**options, "idempotency_key": None, "delay": None}
    try:
        undoing = checked_activity(activity)._as_compensation()
        with (
            journal.performing(),
            prepared(
                executor.storage,
                executor.observers,
                undoing,
                [input],
                never_debounced(options, "a compensation"),
                run.id,
                run.claim.depth + 1,
                run.claim.key,
            ) as (new,),
        ):
            request = {"id": str(new.id), "type": new.type, "options": new.options}
            answer = await journal.act("compensate", name, request, new.input)
        if ahead := answer.get("ahead"):
            raise behind_ancestor(ahead)
    except ConfigurationError as error:
        raise WorkflowError(f"compensation {name!r}: {error}") from error
    if answer.get("limit"):
        raise WorkflowError(
            f"compensation {name!r} is past the limit of {answer['limit']:,} compensations: let "
            "one undo many effects, or drop those that are settled with ctx.keep"
        )


async def keep(journal: Journal, name: str) -> None:
    name = journal.use_name(name)
    if not await journal.recorded(name, "keep"):
        with journal.performing():
            await journal.act("keep", name)


async def undo(journal: Journal, name: str) -> None:
    journal.check_can_wait()
    name = journal.use_name(name)
    if step := await journal.recorded(name, "undo"):
        ids = json.loads(step.result or "[]")
    else:
        await journal.steps_ended()  # one may still be having the effect that is to be undone
        with journal.performing():
            await journal.record_given_up()
            ids = (await journal.act("undo", name))["value"]
    undoing: Activity[Any, Any] = Activity("compensation")
    access = journal.recorder.access
    handles = [ActivityHandle[Any](access, undoing, UUID(id), created=True) for id in ids]
    for handle, standing in zip(handles, await results.all_of(journal, handles), strict=True):
        handle._value(standing)
