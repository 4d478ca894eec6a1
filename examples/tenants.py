"""Tenants share a worker: a small one is not kept waiting by a large one, nor by a paused one."""

import asyncio
from dataclasses import dataclass

from example_database import example_storage

from runnerq import ActivityContext, Client, Worker, activity


@dataclass
class Report:
    tenant: str
    number: int


@activity(key=lambda report: report.tenant)
async def export(ctx: ActivityContext, report: Report) -> None:
    await asyncio.sleep(0.01)
    exported.append(report.tenant)


@activity(key=lambda report: report.tenant, debounce=0.5)
async def notify(ctx: ActivityContext, latest: Report) -> None:
    print(f"one notice for {ctx.key}: it has asked for {latest.number} reports")


exported: list[str] = []


async def main() -> None:
    async with example_storage() as storage, Client(storage) as client:
        await client.set_key_limit(export, max_concurrent=2)
        await client.pause(key="initech")

        large = await client.submit_many(export, [Report("acme", n) for n in range(1, 61)])
        small = await client.submit_many(export, [Report("globex", n) for n in range(1, 4)])
        unpaid = await client.submit(export, Report("initech", 1))
        notices = await client.submit_many(notify, [Report("globex", n) for n in range(1, 4)])

        async with Worker(storage, [export, notify], concurrency=4):
            await asyncio.gather(*(each.result() for each in [*small, *large, *notices]))
            if "globex" not in exported[30:]:
                print("globex came after acme's 60 reports, and did not wait for them")
            for stat in await storage.keys():
                print(f"{stat.key} has {stat.backlog} waiting: {stat.held_by}")

            await client.resume(key="initech")
            await unpaid.result()
        await client.clear_key_limit(export)
        print(f"done: {len(exported)} reports")


if __name__ == "__main__":
    asyncio.run(main())
