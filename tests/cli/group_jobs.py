"""An application whose jobs crash, hang and leak, each on its first attempt."""

import asyncio
import contextlib
import ctypes
import os
import signal
import subprocess
import threading
from pathlib import Path

from prometheus_client import Counter, Gauge

from runnerq import ActivityContext, Worker, activity

HOARD = []
ORDERS = Counter("shop_orders", "The application's own counter.")
Gauge("shop_open", "The application's own gauge.").set(1)

if os.environ.get("ADOPTS_ORPHANS") == str(os.getppid()):
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER, as for a container's first process


def say(line):
    os.write(2, f"{line}\n".encode())


@activity
async def pid(ctx: ActivityContext, _: None) -> int:
    ORDERS.inc()
    return os.getpid()


@activity
async def gated(ctx: ActivityContext, gate: str) -> int:
    say(f"at the gate in {os.getpid()}")
    while not Path(gate).exists():  # noqa: ASYNC110 - another process opens it
        await asyncio.sleep(0.02)
    return os.getpid()


@activity
async def crash(ctx: ActivityContext, _: None) -> int:
    if ctx.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return ctx.attempt


@activity
def hang(ctx: ActivityContext, _: None) -> int:
    if ctx.attempt == 1:
        program = subprocess.Popen(["sleep", "600"])
        say(f"waiting for program {program.pid}")
        program.wait()
    return ctx.attempt


@activity
async def hold_the_gil(ctx: ActivityContext, _: None) -> int:
    if ctx.attempt == 1:
        say("holding the GIL")
        ctypes.PyDLL(None).sleep(600)
    return ctx.attempt


@activity
def stuck(ctx: ActivityContext, _: None) -> None:
    say("stuck for good")
    threading.Event().wait()


@activity
async def leak(ctx: ActivityContext, gate: str) -> int:
    HOARD.append(b"x" * 200 * 2**20)
    return await gated.handler(ctx, gate)


@contextlib.asynccontextmanager
async def fragile(storage, **settings):
    if Path(os.environ["BROKEN_IF"]).exists():
        raise RuntimeError("the licence server is away")
    yield Worker(storage, [pid, crash], **settings)


@contextlib.asynccontextmanager
async def self_made():
    yield
