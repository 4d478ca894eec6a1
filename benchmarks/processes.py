"""CPU-bound handlers on `--processes 2`, beside two separate workers. The target is 0.95."""

import argparse
import asyncio
import contextlib
import os
import statistics
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.rig import scratch
from runnerq import ActivityContext, Client, activity
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres

SIDES = {"--processes 2": [["--processes", "2"]], "two workers": [[], []]}
TURNS = 200_000  # about 10 ms
UNFINISHED = ("pending", "running")


@activity
def crunch(ctx: ActivityContext, turns: int) -> int:
    return sum(number * number for number in range(turns)) % 997


@contextlib.asynccontextmanager
async def command(dsn: str, flags: list[str]) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "runnerq", "worker", "benchmarks.processes", *flags),
        *("--log-level", "warning", "--plugin", "prometheus"),
        cwd=Path(__file__).parents[1],
        env=os.environ | {"RUNNERQ_DSN": dsn, "RUNNERQ_METRICS_PORT": "0"},
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def rate(dsn: str, commands: list[list[str]], jobs: int) -> float:
    """Jobs a second, from the resume of a full queue whose two workers are ready."""
    await PostgresStorage.migrate(dsn)
    async with contextlib.AsyncExitStack() as stack:
        storage = await stack.enter_async_context(PostgresStorage.connect(dsn))
        client = await stack.enter_async_context(Client(storage))
        await client.pause()
        await asyncio.gather(*(client.submit(crunch, TURNS) for _ in range(jobs)))
        running = [await stack.enter_async_context(command(dsn, flags)) for flags in commands]

        async def pause() -> None:
            if any(process.returncode is not None for process in running):
                raise RuntimeError("a worker ended early")
            await asyncio.sleep(0.25)

        while len(await storage.executors()) < 2:
            await pause()
        began = await storage.now()
        await client.resume()
        while await storage.list(status=UNFINISHED, limit=1):
            await pause()
        last = await storage.list(status="completed", limit=100)
        (done,) = await storage.stats()
        assert done.status == "completed"
        return jobs / (max(each.finished_at for each in last) - began).total_seconds()


async def compare(server: str, jobs: int, rounds: int) -> None:
    rates: dict[str, list[float]] = {side: [] for side in SIDES}
    for round in range(rounds):
        for side in sorted(SIDES, reverse=bool(round % 2)):
            async with scratch(server) as dsn:
                rates[side].append(await rate(dsn, SIDES[side], jobs))
            print(f"round {round + 1}  {side}: {rates[side][-1]:.1f} a second")
    supervised, separate = map(statistics.median, rates.values())
    print(f"medians: {supervised:.1f} and {separate:.1f}, a ratio of {supervised / separate:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", help="a superuser's DSN; by default an embedded PostgreSQL")
    parser.add_argument("--jobs", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        server = options.server or stack.enter_context(EmbeddedPostgres()).dsn
        asyncio.run(compare(server, options.jobs, options.rounds))


if __name__ == "__main__":
    main()
