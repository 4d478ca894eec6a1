"""`SyncHandle`: a typed reference to one activity, for code that is not async."""

from typing import Any
from uuid import UUID

from runnerq.activities.definition import Activity
from runnerq.activities.handles import ActivityHandle, Out_co
from runnerq.client.client import Client
from runnerq.sync.bridge import Bridge
from runnerq.sync.following import blocking_form, follows
from runnerq.sync.methods import HandleMethods


@follows(ActivityHandle, waits={"result"})
class SyncHandle(HandleMethods[Out_co]):
    """What a `SyncClient` returns. `created` is false if the idempotency key was taken.

    Its waits block. They never park, even inside a handler.
    """

    __slots__ = ("_activity", "_bridge", "created", "id")

    def __init__(
        self, bridge: Bridge, activity: Activity[Any, Out_co], id: UUID, created: bool
    ) -> None:
        self.id = id
        self.created = created
        self._activity = activity
        self._bridge = bridge

    def _leader(self, client: Client) -> ActivityHandle[Out_co]:
        return client.handle(self._activity, self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SyncHandle) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"SyncHandle({self._activity.name!r}, {self.id})"


@blocking_form.register(ActivityHandle)
def _sync_handle(handle: ActivityHandle[Any], bridge: Bridge) -> SyncHandle[Any]:
    return SyncHandle(bridge, handle._activity, handle.id, handle.created)
