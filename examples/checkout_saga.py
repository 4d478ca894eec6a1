"""A checkout that either ships an order, or undoes all that it did, latest first."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from example_database import example_storage

from runnerq import (
    ActivityContext,
    ActivityFailedError,
    Client,
    NonRetryableError,
    Worker,
    activity,
    events,
)

NEEDS_APPROVAL = 50_000


@dataclass(frozen=True)
class Order:
    item: str
    cents: int
    address: str


@dataclass
class Services:
    """Stands in for a warehouse, a bank and a carrier. Like them, it acts once for each key."""

    done: dict[str, str] = field(default_factory=dict)

    async def do(self, key: str, effect: str) -> None:
        if key not in self.done:
            self.done[key] = effect
            print(f"  {effect}")

    async def reverse(self, key: str) -> None:
        """There may be nothing to reverse: the saga can end just before the effect."""
        if effect := self.done.pop(key, None):
            print(f"  undone: {effect}")

    async def ship(self, key: str, order: Order) -> None:
        if order.address == "Atlantis":
            raise NonRetryableError("no carrier goes to Atlantis")
        await self.do(key, f"shipped to {order.address}")

    async def send_receipt(self, order: Order) -> None:
        print(f"  sent a receipt for the {order.item}")


@activity
async def release(ctx: ActivityContext[Services], reservation: str) -> None:
    await ctx.deps.reverse(reservation)


@activity
async def refund(ctx: ActivityContext[Services], payment: str) -> None:
    await ctx.deps.reverse(payment)


@activity
async def recall(ctx: ActivityContext[Services], parcel: str) -> None:
    await ctx.deps.reverse(parcel)


@activity
async def checkout(ctx: ActivityContext[Services], order: Order) -> str:
    services = ctx.deps

    # Each compensation is recorded before its effect, so that no crash can come between them.
    reservation = ctx.idempotency_key("reserve")
    await ctx.compensate(release, reservation, step="release")
    await ctx.run("reserve", services.do, reservation, f"reserved the {order.item}", max_attempts=5)

    payment = ctx.idempotency_key("charge")
    await ctx.compensate(refund, payment, step="refund")
    await ctx.run("charge", services.do, payment, f"charged {order.cents}", max_attempts=5)

    if order.cents >= NEEDS_APPROVAL:
        _, approved = await ctx.race(
            "verdict", ctx.receive("approval", type=bool), ctx.sleep("patience", timedelta(days=1))
        )
        if not approved:
            await ctx.undo("unapproved")
            return "not approved"

    parcel = ctx.idempotency_key("ship")
    await ctx.compensate(recall, parcel, step="recall")
    await ctx.run("ship", services.ship, parcel, order, max_attempts=5, timeout=30)

    await ctx.keep("shipped")  # a receipt that fails refunds nothing
    await ctx.run("receipt", services.send_receipt, order, max_attempts=5)
    return "shipped"


ACTIVITIES = [checkout, release, refund, recall]


async def main() -> None:
    async with (
        example_storage() as storage,
        Client(storage) as client,
        Worker(storage, ACTIVITIES, deps=Services()) as worker,
    ):
        print("an order that goes well")
        handle = await client.submit(checkout, Order("teapot", 2500, "Lisbon"))
        print("done:", await handle.result())

        print("an order that a manager refuses")
        handle = await client.submit(checkout, Order("piano", 900_000, "Vienna"))
        await handle.send("approval", False)
        print("done:", await handle.result())

        print("an order that fails late")
        released = asyncio.Event()  # its compensations run after it has failed
        worker.on(
            events.ActivityCompleted, lambda e: e.activity_type == "release" and released.set()
        )
        handle = await client.submit(checkout, Order("kettle", 4000, "Atlantis"))
        try:
            await handle.result()
        except ActivityFailedError as error:
            await released.wait()
            print("failed:", error.failure.message)


if __name__ == "__main__":
    asyncio.run(main())
