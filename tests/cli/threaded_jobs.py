"""Jobs that use `asyncio.to_thread`, for `runnerq worker` to load."""

import asyncio
import threading
import time

from runnerq import activity


@activity(timeout=0.2, max_attempts=1)
async def leaks(ctx) -> None:
    await asyncio.gather(*(asyncio.to_thread(threading.Event().wait) for _ in range(40)))


@activity
async def fans_out(ctx) -> int:
    """Returns the number of threads that its calls ran in."""

    def work():
        time.sleep(0.01)
        return threading.current_thread()

    return len(set(await asyncio.gather(*(asyncio.to_thread(work) for _ in range(100)))))
