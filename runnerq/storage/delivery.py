"""Getting a write to storage: it is repeated when its reply is lost."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from runnerq.errors import StorageBusyError, StorageUnavailableError
from runnerq.runtime.tasks import pauses
from runnerq.storage.messages import Write

Reply = TypeVar("Reply")

CLIENT_PATIENCE = 15.0


async def deliver(
    send: Callable[[Write], Awaitable[Reply]],
    executor_id: str | None = None,
    *,
    patience: float = math.inf,
    wait_if_busy: bool = False,
    on_error: Callable[[Exception], None] | None = None,
) -> Reply:
    """Send one write until storage answers it, or `patience` seconds have passed."""
    write = Write(executor_id)
    give_up_at = time.monotonic() + patience
    waits = pauses()
    while True:
        try:
            return await send(write)
        except (StorageUnavailableError, StorageBusyError) as error:
            write.repeated |= isinstance(error, StorageUnavailableError)
            # Once its fate is unknown, only this same write can find out what happened to it.
            if not (write.repeated or wait_if_busy):
                raise
            if time.monotonic() >= give_up_at:
                if write.repeated:
                    raise StorageUnavailableError(
                        f"{error}; if the write reached the database, it may have committed"
                    ) from error
                raise
            if on_error:
                on_error(error)
        await asyncio.sleep(next(waits))
