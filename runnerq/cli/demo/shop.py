"""The demo's application. Its faults are planned by order number, so every run tells one story."""

import asyncio
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runnerq import Activity, ActivityContext, NonRetryableError, activity

NEEDS_APPROVAL = 50_000
ITEMS = ("kettle", "teapot", "grinder", "scales", "mug", "filter papers", "espresso machine")


@dataclass(frozen=True)
class Order:
    """`lingers` makes the order dawdle after its charge, long enough to kill its worker."""

    number: int
    items: list[str]
    cents: int
    lingers: bool = False


@dataclass(frozen=True)
class Ledger:
    """Stands in for the payment provider: a line for each entry, outside RunnerQ's reach."""

    path: Path

    def charge(self, order: Order) -> str:
        self._enter(order.number)
        return f"payment-{order.number}"

    def refund(self, number: int) -> None:
        if number in self.charges():
            self._enter(-number)

    def charges(self) -> list[int]:
        """The orders of the charges that stand."""
        entries = [int(line) for line in self.path.read_text().split()]
        refunded = {-entry for entry in entries if entry < 0}
        return [entry for entry in entries if entry > 0 and entry not in refunded]

    def _enter(self, entry: int) -> None:
        with self.path.open("a") as file:
            file.write(f"{entry}\n")


def make_order(number: int) -> Order:
    chance = random.Random(number)
    cents = chance.randrange(60_000, 90_000) if number % 9 == 0 else chance.randrange(900, 20_000)
    return Order(number, chance.sample(ITEMS, chance.randint(1, 3)), cents)


async def reserve_stock(order: Order, attempt: int) -> int:
    await asyncio.sleep(random.uniform(0.05, 0.2))
    if order.number % 7 == 0 and attempt == 1:
        raise ConnectionError("the warehouse answered 503")
    return len(order.items)


async def book_courier(order: Order) -> None:
    if order.number % 50 == 42:
        raise NonRetryableError("no courier serves the address")


@activity(max_attempts=5, retry_delay=0.3)
async def checkout(ctx: ActivityContext[Ledger], order: Order) -> str:
    await ctx.compensate(release_stock, order.items, step="release")
    await ctx.run("reserve", reserve_stock, order, ctx.attempt)
    await ctx.compensate(refund, order.number, step="refund")
    payment = await ctx.run("charge", ctx.deps.charge, order)
    if order.lingers and ctx.attempt == 1:
        await asyncio.sleep(30)
    if order.cents >= NEEDS_APPROVAL:
        await ctx.wait_for_signal("approval", type=str)
    parcels = await ctx.wait_all(await ctx.spawn_many(pack, order.items, step="pack"))
    await ctx.run("courier", book_courier, order)
    await ctx.spawn(send_receipt, order.number, step="receipt")
    return f"{payment}: {', '.join(parcels)}"


@activity
async def release_stock(ctx: ActivityContext[Ledger], items: list[str]) -> None:
    await asyncio.sleep(0.05)


@activity
def refund(ctx: ActivityContext[Ledger], number: int) -> None:
    ctx.deps.refund(number)


@activity
async def pack(ctx: ActivityContext[Ledger], item: str) -> str:
    await asyncio.sleep(random.uniform(0.25, 0.5))
    return f"boxed {item}"


@activity(max_attempts=3, retry_delay=0.3, timeout=1)
async def send_receipt(ctx: ActivityContext[Ledger], number: int) -> None:
    if number % 40 == 13:
        raise ConnectionRefusedError("the customer's mail server refuses the address")
    await asyncio.sleep(30 if number % 40 == 5 and ctx.attempt == 1 else 0.1)


@activity
async def close_books(ctx: ActivityContext[Ledger]) -> int:
    await asyncio.sleep(1.5)
    return len(ctx.deps.charges())


ACTIVITIES: list[Activity[Any, Any]] = [
    checkout,
    release_stock,
    refund,
    pack,
    send_receipt,
    close_books,
]
