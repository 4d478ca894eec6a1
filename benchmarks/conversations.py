"""What a long conversation's turns cost, and how soon a stream's items arrive."""

import asyncio
import contextlib
import random
import statistics
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from benchmarks.measures import Figures, pick_up
from benchmarks.queues import OnStart, RunnerQ
from benchmarks.rig import WorkerProcess, opened

if TYPE_CHECKING:  # the peers' workers import this too, and their memory is measured
    from runnerq import ActivityContext

GENERATION = 100  # turns
WARM_UP = 20  # items


async def chat(ctx: "ActivityContext") -> None:
    for turn in range(GENERATION):
        message = await ctx.receive("inbox", type=str)
        await ctx.emit("replies", await ctx.run(f"answer-{turn}", answer, message))
    await ctx.continue_as_new()


async def answer(message: str) -> str:
    return message.upper()


async def ticker(ctx: "ActivityContext", items: int) -> None:
    gaps = random.Random(1)
    for _ in range(items):
        await asyncio.sleep(gaps.uniform(0.015, 0.03))
        await ctx.emit("ticks", time.monotonic())


@dataclass
class Conversations(RunnerQ):
    async def work(self, dsn: str, on_start: OnStart) -> None:
        from runnerq import Activity, Worker
        from runnerq.postgres import PostgresStorage

        worker = Worker(await PostgresStorage.connect(dsn), plugins=())
        worker.register(Activity("chat"), chat)
        worker.register(Activity("ticker"), ticker)
        await worker.start()
        await worker.closed

    async def start(self, type: str, input: Any = None) -> Any:
        from runnerq import Activity

        return await self._client.submit(Activity(type), input)

    async def converse(self, turns: int) -> list[float]:
        """The seconds from each send until its reply has been read."""
        handle, took = await self.start("chat"), []
        async with contextlib.aclosing(handle.stream("replies")) as replies:
            for _ in range(turns):
                began = time.monotonic()
                await handle.send("inbox", "hello")
                await anext(replies)
                took.append(time.monotonic() - began)
        return took


async def long_conversation(dsn: str, jobs: int) -> Figures:
    """The median turn of the first generation and of the last, with nothing trimmed."""
    queue = Conversations()
    async with opened(queue, dsn), WorkerProcess(queue, dsn) as worker:
        worker.go()
        await queue.converse(2 * GENERATION)  # or a cold start would flatter the ratio
        took = await queue.converse(jobs)
    first, last = statistics.median(took[:GENERATION]), statistics.median(took[-GENERATION:])
    return {"first_ms": first * 1000, "last_ms": last * 1000, "ratio": last / first}


async def stream_delivery(dsn: str, jobs: int) -> Figures:
    """From calling emit until a reader in another process has the item, beside the idle pick-up."""
    queue = Conversations()
    async with opened(queue, dsn), WorkerProcess(queue, dsn) as worker:
        worker.go()
        handle = await queue.start("ticker", WARM_UP + jobs)
        delays = [time.monotonic() - item.value async for item in handle.stream("ticks")]
    median = statistics.median(delays[WARM_UP:]) * 1000
    idle = (await pick_up(dsn, RunnerQ()))["p50_ms"]
    return {"p50_ms": median, "pick_up_p50_ms": idle, "ratio": median / idle}
