"""A deadline for a statement of unknown size, which tells a slow one from a silent link."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from runnerq.postgres.link.backends import Backends, Doing
from runnerq.postgres.link.connection import Link
from runnerq.runtime.tasks import Tasks

# For a reply that left the server just before it was asked.
IN_FLIGHT = 0.2


@contextlib.asynccontextmanager
async def while_worked_on(
    link: Link, backends: Backends, timeout: float, benefit_of_doubt: float
) -> AsyncIterator[None]:
    """Raise `TimeoutError` in the block once nothing arrives and the server does nothing for it."""
    watchers = Tasks()

    async def watch() -> None:
        try:
            await _until_hopeless(link, backends, timeout / 2, timeout + benefit_of_doubt)
        finally:
            if not ended:
                deadline.reschedule(0)

    ended = False
    async with asyncio.timeout(None) as deadline:
        # Most are answered long before this, and cost only the timer.
        timer = asyncio.get_running_loop().call_later(timeout / 2, lambda: watchers.start(watch()))
        try:
            yield
        finally:
            ended = True
            timer.cancel()
            watchers.cancel()


async def _until_hopeless(link: Link, backends: Backends, interval: float, doubt: float) -> None:
    sure_at = time.monotonic()
    if link.is_closed():
        return
    with link.tapped() as tap:
        while time.monotonic() - sure_at < doubt:
            await asyncio.sleep(interval)
            doing = Doing.WORKING if tap.has_heard() else await backends.doing(link)
            if doing is Doing.NOTHING:
                await asyncio.sleep(IN_FLIGHT)
                if not tap.has_heard():
                    return
            if doing is not Doing.UNSURE:
                sure_at = time.monotonic()
