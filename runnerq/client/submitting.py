"""Sending a client's new activities, together when they are ready together."""

import asyncio
from collections.abc import Sequence
from uuid import UUID

from runnerq.client.debouncing import Debouncer
from runnerq.events import ActivitySubmitted
from runnerq.observing.bus import Bus
from runnerq.storage.batching import Batcher
from runnerq.storage.delivery import CLIENT_PATIENCE, deliver
from runnerq.storage.messages import NewActivity
from runnerq.storage.protocol import ClientStorage


class Submitter:
    """Publishes each `ActivitySubmitted` after its commit."""

    def __init__(self, storage: ClientStorage, bus: Bus) -> None:
        self._storage = storage
        self._bus = bus
        # Apart, because one open transaction that holds a key would hold up its whole batch.
        self._unkeyed = Batcher(self.send)
        self._keyed = Batcher(self.send)
        self._debounced = Debouncer(self.send)

    def add(self, new: NewActivity) -> asyncio.Future[UUID]:
        """Join the next batch. The future has the activity's id, or that of its key's owner."""
        if new.debounced:
            return self._debounced.add(new)
        batcher = self._unkeyed if new.key is None else self._keyed
        return batcher.add(new, len(new.input))

    async def send(self, activities: list[NewActivity], alone: bool = True) -> Sequence[UUID]:
        announce = bool(self._bus.route(ActivitySubmitted))
        submitted = await deliver(
            lambda write: self._storage.submit(write, activities, announce=announce),
            patience=CLIENT_PATIENCE,
            wait_if_busy=alone,
        )
        self._bus.publish_all(submitted.events)
        return submitted.ids

    async def finish(self, patience: float) -> None:
        for batcher in (self._unkeyed, self._keyed, self._debounced):
            await batcher.tasks.wait(patience)
