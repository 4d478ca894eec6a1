"""A refund waits up to three days for a decision, and holds no worker slot meanwhile."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from example_database import example_storage

from runnerq import ActivityContext, Client, Worker, activity, events


@dataclass
class Decision:
    approved: bool
    by: str


async def ask_for_approval(amount: int) -> None:
    print(f"asking for approval of {amount}")


async def pay(amount: int) -> None:
    print(f"paying {amount}")


async def remind_then_give_up(ctx: ActivityContext) -> None:
    await ctx.sleep("patience", timedelta(days=1))
    await ctx.run("remind", print, "a refund is still waiting")
    await ctx.sleep("last chance", timedelta(days=2))


@activity
async def refund(ctx: ActivityContext, amount: int) -> str:
    await ctx.run("ask", ask_for_approval, amount)
    _, decision = await ctx.race(
        "verdict",
        ctx.wait_for_signal("decision", type=Decision),
        remind_then_give_up(ctx),
    )
    if decision is None:
        return "expired"
    if not decision.approved:
        return f"refused by {decision.by}"
    await ctx.run("pay", pay, amount)
    return f"approved by {decision.by}"


async def main() -> None:
    async with (
        example_storage() as storage,
        Client(storage) as client,
        Worker(storage, [refund], wait_grace=0) as worker,
    ):
        parked = asyncio.Event()
        worker.on(events.ActivityParked, lambda _: parked.set())
        handle = await client.submit(refund, 250)
        await parked.wait()
        print("parked: no slot, lease or task is held")

        # Any process can send this, at any time: all it needs is the id.
        await client.signal(handle.id, "decision", Decision(approved=True, by="finance"))
        print("done:", await handle.result())


if __name__ == "__main__":
    asyncio.run(main())
