"""The API as a type checker sees it. It is never run. Each `type: ignore` must be needed."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, assert_type

from runnerq import (
    Activity,
    ActivityContext,
    ActivityHandle,
    Client,
    ScheduleRecord,
    Status,
    StopSummary,
    StreamItem,
    SyncChildHandle,
    SyncClient,
    SyncHandle,
    Worker,
    activity,
    events,
)
from runnerq.postgres import PostgresStorage


@dataclass
class Order:
    id: int


@dataclass
class Deps:
    region: str


Ship = Activity("ship", input=Order, output=str)
Lookup: Activity[int, Order | None] = Activity("lookup", input=int, output=Order | None)


async def charge(order: Order, cents: int) -> bool:
    return order.id > cents


@activity
def weigh(ctx: ActivityContext, order: Order | None) -> float:
    assert_type(ctx.deps, Any)
    return 1.0


@activity
async def tick(ctx: ActivityContext) -> None: ...


@activity(max_attempts=None, timeout=timedelta(minutes=1))
async def checkout(ctx: ActivityContext[Deps], order: Order) -> list[str]:
    assert_type(ctx.deps, Deps)
    assert_type(await ctx.run("async", charge, order, 5), bool)
    assert_type(await ctx.run("plain", order.id.bit_length), int)
    assert_type(await ctx.run("declared", lambda: order, returns=Order), Order)
    await ctx.run("swapped", charge, 5, order)  # type: ignore  # noqa: PGH003 - its code varies
    assert_type(await ctx.wait_for_signal("approval", type=Order, timeout=60), Order)
    assert_type(await ctx.wait_for_signal("untyped"), Any)

    child = await ctx.spawn(Ship, order, step="ship")
    assert_type(await child.result(), str)
    assert_type(await ctx.spawn(tick, step="tick"), ActivityHandle[None])
    await ctx.spawn(Ship, "order", step="wrong")  # type: ignore[misc]
    kids = await ctx.spawn_many(Ship, [order], step="all")
    assert_type(await ctx.wait_any(kids), tuple[int, str])
    return assert_type(await ctx.wait_all(kids), list[str])


async def main(dsn: str) -> None:
    assert_type(Ship, Activity[Order, str])
    assert_type(checkout, Activity[Order, list[str]])
    assert_type(weigh, Activity[Order | None, float])
    assert_type(tick, Activity[None, None])

    storage = await PostgresStorage.connect(dsn)
    client = Client(storage)
    handle = await client.submit(checkout, Order(1), priority="high", delay=5)
    assert_type(await handle.result(timeout=30), list[str])
    assert_type(await client.submit(tick), ActivityHandle[None])
    assert_type(await client.submit(weigh, None), ActivityHandle[float])
    assert_type(await client.submit_many(Ship, [Order(1)]), list[ActivityHandle[str]])
    assert_type(await client.handle(Lookup, str(handle.id)).result(), Order | None)
    await client.submit(checkout, 1)  # type: ignore[misc]
    await client.submit(checkout)  # type: ignore[arg-type]
    await client.submit(tick, priority="urgent")  # type: ignore[call-overload]

    worker = Worker(storage, activities=[checkout, weigh, tick], deps=Deps("eu"))

    @worker.on(events.WorkerError)
    async def page(event: events.WorkerError) -> None: ...

    worker.on(events.WorkerError, page)()
    worker.on(events.ActivityStarted, page)  # type: ignore[arg-type]

    assert_type(await worker.stop(grace=5), StopSummary)
    assert_type(await worker.closed, StopSummary)
    assert_type(worker.snapshot().counters.claimed, int)


def script(client: SyncClient) -> None:
    handle = client.submit(checkout, Order(1), priority="high", delay=5)
    assert_type(handle, SyncHandle[list[str]])
    assert_type(handle.result(timeout=30), list[str])
    assert_type(client.submit(tick), SyncHandle[None])
    assert_type(client.submit_many(Ship, [Order(1)]), list[SyncHandle[str]])
    assert_type(client.handle(Lookup, handle.id).result(), Order | None)
    assert_type(client.schedules.list(), list[ScheduleRecord])
    assert_type(client.schedules.trigger("nightly"), SyncHandle[Any])
    client.cancel(handle.id, cascade=False)
    client.submit(checkout, 1)  # type: ignore[misc]
    client.submit(checkout)  # type: ignore[arg-type]
    client.submit(tick, priority="urgent")  # type: ignore[call-overload]
    client.submit(tick, connection=object())
    client.set_priority(handle.id, "urgent")  # type: ignore[arg-type]
    client.nonesuch()  # type: ignore[attr-defined]

    @client.on(events.ActivitySubmitted)
    def note(event: events.ActivitySubmitted) -> None: ...

    client.on(events.ActivitySubmitted, note)()
    client.on(events.ActivityStarted, note)  # type: ignore[arg-type]


@activity
async def bare(ctx: ActivityContext, order: Order) -> dict[str, Any] | None:
    assert_type(bare_with_options, Activity[Order, int])
    return None


@activity(name="other")
async def bare_with_options(ctx: ActivityContext, order: Order) -> int:
    assert_type(bare, Activity[Order, dict[str, Any] | None])
    return 1


@activity
async def conversation(ctx: ActivityContext, order: Order) -> None:
    assert_type(await ctx.run("charge", charge, order, 5, max_attempts=5, timeout=30), bool)
    assert_type(await ctx.run("plain", order.id.bit_length, max_attempts=None), int)
    await ctx.compensate(Ship, order, step="recall", max_attempts=3)
    await ctx.compensate(tick, step="tick")
    await ctx.compensate(Ship, "order", step="wrong")  # type: ignore[misc]
    assert_type(await ctx.receive("inbox", type=Order, timeout=60), Order)
    assert_type(await ctx.receive("inbox"), Any)
    async for message in ctx.messages("inbox", type=Order, idle=60):
        assert_type(message, Order)
    both = await ctx.gather(ctx.receive("inbox", Order), ctx.run("again", charge, order, 5))
    assert_type(both, tuple[Order, bool])
    assert_type(await ctx.gather(*[ctx.receive(each, int) for each in "ab"]), list[int])
    first = await ctx.race("first", ctx.receive("a", Order), ctx.receive("b", Order))
    assert_type(first, tuple[int, Order])
    assert_type(ctx.idempotency_key("charge"), str)
    assert_type(ctx.generation, int)
    await ctx.emit("tokens", "Hel")
    await ctx.continue_as_new(order)


async def converse(client: Client) -> None:
    handle = await client.submit(
        conversation, Order(1), on_duplicate="return_unfinished", send=("inbox", Order(2), "key")
    )
    await client.submit(tick, send="inbox")  # type: ignore[call-overload]
    assert_type(await client.find(checkout, "key"), ActivityHandle[list[str]] | None)
    assert_type(await client.signal(handle.id, "go"), bool)
    assert_type(await handle.status(), Status)
    assert_type(await handle.latest("status", type=Order), Order | None)
    async for item in handle.stream("tokens", type=str, after=3):
        assert_type(item, StreamItem[str])


def converse_in_a_script(client: SyncClient) -> None:
    handle = client.submit(conversation, Order(1), send=("inbox", Order(2)))
    client.send(handle.id, "inbox", Order(3), idempotency_key="key")
    client.retry(handle.id, fresh=True)
    assert_type(client.find(checkout, "key"), SyncHandle[list[str]] | None)
    assert_type(handle.latest("status", type=Order), Order | None)
    for item in handle.stream("tokens", type=str):
        assert_type(item.value, str)


@activity
def plain_checkout(ctx: ActivityContext, order: Order) -> None:
    assert_type(ctx.sync.run("charge", charge, order, 1, connection=object()), bool)
    child = ctx.sync.spawn(Ship, order, step="ship")
    assert_type(child, SyncChildHandle[str])
    assert_type(child.result(), str)
    assert_type(ctx.sync.wait_all([child]), list[str])
    for message in ctx.sync.messages("inbox", Order):
        assert_type(message, Order)
    ctx.sync.gather()  # type: ignore[attr-defined]
