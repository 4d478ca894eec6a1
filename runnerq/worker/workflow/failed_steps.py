"""What a step that has a recorded failure raises.

One whose passing error led to `ctx.undo` is recorded as failed, with its error's class. A replay
raises an error of that class too, so that it takes the same `except` clause as the first run did.
"""

import asyncio
import contextlib
import json
import sys

from runnerq.data.failures import Failure
from runnerq.errors import StepFailedError
from runnerq.storage.messages import Step


def given_up(name: str, error: BaseException) -> Step:
    # A handler that goes on after its step's cancel has had it from a timeout.
    kind = TimeoutError if isinstance(error, asyncio.CancelledError) else type(error)
    lineage = [(each.__module__, each.__name__) for each in kind.__mro__]
    return Step(name, "run", json.dumps(lineage), Failure.from_exception(error))


def error_of(step: Step, failure: Failure) -> StepFailedError:
    plain = StepFailedError(step.name, failure)
    for module, name in json.loads(step.result or "[]"):
        kind = getattr(sys.modules.get(module), name, None)  # stored text never causes an import
        if isinstance(kind, type) and issubclass(kind, Exception):
            with contextlib.suppress(TypeError):  # a class that cannot be mixed, as a group cannot
                return _also(kind, plain)
    return plain


def _also(kind: type[Exception], plain: StepFailedError) -> StepFailedError:
    """Neither constructor runs, since nothing is known of the arguments that `kind` takes."""
    members = {"__init__": lambda *_: None, "__str__": lambda _: str(plain)}
    error: StepFailedError = type("StepFailedError", (StepFailedError, kind), members)()
    error.args = plain.args
    vars(error).update(vars(plain))
    return error
