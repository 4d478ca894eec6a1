"""A handle's commands in a handler. Each is a step of its own, so that no replay repeats it."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from runnerq.data.failures import Failure
from runnerq.errors import InvalidStatusError
from runnerq.storage.messages import Step
from runnerq.worker.workflow.journal import Journal
from runnerq.worker.workflow.messages import ActivityFinishedError


async def once(journal: Journal, label: str, command: Callable[[], Awaitable[Any]]) -> Any:
    """The command's value is plain JSON."""
    name = journal.next_name(label)
    step = await journal.recorded(name, "run")
    if step is None:
        with journal.performing():
            await journal.run.confirm_claim()
            try:
                step = Step(name, "run", json.dumps(await command()))
            except InvalidStatusError as error:
                step = Step(name, "run", None, Failure.from_exception(error))
            await journal.record(step, None)
    if step.failure:
        raise ActivityFinishedError(step.failure.message)
    return json.loads(step.result or "null")
