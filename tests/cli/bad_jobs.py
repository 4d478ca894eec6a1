"""One of each kind of bad job, and a healthy one, for `runnerq worker` to load."""

import asyncio
import contextlib
import os
import resource
import signal
import threading

from runnerq import activity


@activity(max_attempts=5)
async def healthy(ctx, seconds: float) -> None:
    await asyncio.sleep(seconds)


@activity(timeout=0.1, retry_delay=0, max_attempts=None)
def hangs(ctx) -> None:
    threading.Event().wait()


@activity(timeout=0.1, retry_delay=0, max_attempts=None)
async def swallows(ctx) -> None:
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


@activity(max_attempts=5)
async def segfaults(ctx) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)
