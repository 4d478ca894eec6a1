"""Sending a client's commands, and saying why one was refused."""

from uuid import UUID

from runnerq.data.records import Status
from runnerq.errors import ActivityNotFoundError, InvalidStatusError
from runnerq.observing.bus import Bus
from runnerq.storage.delivery import CLIENT_PATIENCE, deliver
from runnerq.storage.messages import Command
from runnerq.storage.protocol import ClientStorage

_KEPT_BECAUSE = {
    "child": "it is a child, and trees are deleted whole: delete its root",
    "unfinished": "some of its tree has not finished: cancel that first",
    "pinned": "a live workflow depends on its result: let that finish first",
    "unread": "a subscription has not read its events: let it catch up, or drop it",
}


class Commands:
    """Publishes each command's events after its commit."""

    def __init__(self, storage: ClientStorage, bus: Bus) -> None:
        self._storage = storage
        self._bus = bus

    async def send(self, verb: str, command: Command) -> None:
        reply = await deliver(
            lambda write: self._storage.command(write, command),
            patience=CLIENT_PATIENCE,
            wait_if_busy=True,
        )
        self._bus.publish_all(reply.events)
        if reply.done:
            return
        if reply.status is None:
            raise ActivityNotFoundError(command.id, self._storage.queue)
        *others, last = (status for status in Status if status in command.allowed)
        raise InvalidStatusError(
            f"cannot {verb} activity {command.id}: it is {reply.status}, "
            f"and would have to be {', '.join(others)} or {last}"
        )

    async def delete_tree(self, root_id: UUID) -> None:
        kept_because = await deliver(
            lambda write: self._storage.delete_tree(write, root_id),
            patience=CLIENT_PATIENCE,
            wait_if_busy=True,
        )
        if kept_because == "missing":
            raise ActivityNotFoundError(root_id, self._storage.queue)
        if kept_because:
            raise InvalidStatusError(f"cannot delete {root_id}: {_KEPT_BECAUSE[kept_because]}")
