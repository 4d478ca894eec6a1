"""A typed reference to one activity."""

from contextvars import ContextVar
from typing import Any, Generic, Protocol, TypeVar, cast
from uuid import UUID

from runnerq.activities.definition import Activity
from runnerq.activities.results import Results
from runnerq.data.failures import Failure
from runnerq.data.records import Status
from runnerq.errors import ActivityCancelledError, ActivityFailedError
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.storage.messages import Standing

Out_co = TypeVar("Out_co", covariant=True)


class DurableWaiter(Protocol):
    """The run in whose handler a result is being awaited."""

    @property
    def run(self) -> object: ...
    def can_await(self) -> bool: ...
    async def await_result(
        self, handle: "ActivityHandle[Any]", timeout: float | None
    ) -> Standing: ...


current_run: ContextVar[DurableWaiter | None] = ContextVar("runnerq.run", default=None)


class ActivityHandle(Generic[Out_co]):
    """What `submit` and `spawn` return. `created` is false if the idempotency key was taken."""

    __slots__ = ("_activity", "_results", "created", "id")

    def __init__(
        self, results: Results, activity: Activity[Any, Any], id: UUID, created: bool
    ) -> None:
        self.id = id
        self.created = created
        self._activity = activity
        self._results = results

    async def result(self, timeout: Duration | None = None) -> Out_co:
        """Wait for the result. Awaited in a handler, this is a durable wait, which may park.

        Raises `ActivityFailedError` if there will be none, and `TimeoutError` after `timeout`.
        """
        seconds = None if timeout is None else checks.seconds("timeout", timeout)
        run = current_run.get()
        if run is not None and run.can_await():
            return self._value(await run.await_result(self, seconds))
        return self._value(await self._results.finished(self.id, seconds))

    def _value(self, standing: Standing) -> Out_co:
        if standing.status is Status.COMPLETED:
            what = f"the result of {self._activity.name!r}"
            return cast(Out_co, self._activity._output.decode(standing.result or "null", what))
        if standing.status is Status.CANCELLED:
            cancelled = Failure("Cancelled", "the activity was cancelled")
            raise ActivityCancelledError(self.id, standing.status, cancelled)
        failure = standing.failure or Failure("Unknown", "no failure is stored")
        raise ActivityFailedError(self.id, standing.status, failure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActivityHandle) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"ActivityHandle({self._activity.name!r}, {self.id})"
