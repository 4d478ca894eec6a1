"""The loop behind any fleet reporter."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from runnerq.data.snapshots import Snapshot
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.worker import Worker


async def report_executor(
    worker: Worker,
    send: Callable[[Snapshot], object],
    interval: Duration = 10,
    min_gap: Duration = 1,
) -> None:
    """Call `send(snapshot)` now, after changes and every `interval`, until the worker has stopped.

    Reports are at least `min_gap` apart, and the last is of the stopped worker. `send` may be sync
    or async, and what it raises becomes a `ListenerError` on the worker's bus.
    """
    interval = checks.seconds("interval", interval, positive=True)
    min_gap = min(checks.seconds("min_gap", min_gap), interval)
    if not callable(send):
        checks.refuse("send", "a function that takes a snapshot", send)
    closed = asyncio.ensure_future(worker.closed)
    try:
        while True:
            last = closed.done()
            changed = worker.changed()  # armed first, so a change during the send is not missed
            try:
                await _send(worker, send)
                if last:
                    return
                await asyncio.sleep(min_gap)
                either: list[asyncio.Future[Any]] = [closed, changed]
                await asyncio.wait(
                    either, timeout=interval - min_gap, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                changed.cancel()
    finally:
        closed.cancel()


async def _send(worker: Worker, send: Callable[[Snapshot], object]) -> None:
    with worker._bus.containing(send, "report_executor"):
        if inspect.isawaitable(sent := send(worker.snapshot())):
            await sent
