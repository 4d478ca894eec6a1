import uuid

from runnerq import NonRetryableError, Retention, StorageBusyError, activity, events
from tests.support.watching import eventually
from tests.worker.workflow.conftest import NEVER, rows_left


@activity
async def leaf(ctx, number: int) -> int:
    if number < 0:
        raise NonRetryableError("negative")
    return number


@activity
async def gated(ctx):
    return await ctx.wait_for_signal("go")


@activity
async def consumer(ctx, id: uuid.UUID):
    value = await ctx.deps.handle(leaf, id).result()
    await ctx.spawn(gated, step="straggler")
    return value


async def sweep(storage, completed=0, failed=0, events=None, most=100):
    return await storage.sweep(completed, failed, events, most)


async def test_a_tree_goes_whole_with_all_that_it_owns(client, storage, db, serve):
    @activity
    async def flow(ctx):
        await ctx.run("step", int)
        await ctx.wait_all(await ctx.spawn_many(leaf, [1, 2], step="kids", idempotency_key=str))
        await ctx.spawn(gated, step="straggler")
        await ctx.wait_for_signal("never")

    seen = await serve(flow, leaf, gated)
    handle = await client.submit(flow, idempotency_key="order-1")
    await seen.wait(events.ActivityParked, waits=("never",))
    straggler = await seen.wait(events.ActivityParked, waits=("go",))
    await client.signal(handle.id, "unread", 1)
    await client.cancel(handle.id, cascade=False)
    before = await rows_left(db)
    assert before.keys() >= {"inputs", "steps", "waits", "signals", "dependencies", "events"}
    assert before["idempotency_keys"] == 3
    assert await sweep(storage) == (0, 0, 0)
    assert await rows_left(db) == before

    await client.cancel(straggler.activity_id)
    assert await sweep(storage) == (1, 4, 0)
    assert await rows_left(db) == {}


async def test_a_live_tree_pins_the_result_that_it_awaited(client, storage, db, serve):
    seen = await serve(leaf, gated, consumer, deps=client)
    producer = await client.submit(leaf, 7)
    assert await (await client.submit(consumer, producer.id)).result() == 7
    straggler = await seen.wait(events.ActivityParked, waits=("go",))
    assert await sweep(storage) == (0, 0, 0)
    await client.cancel(straggler.activity_id)
    assert await sweep(storage) == (2, 3, 0)
    assert await rows_left(db) == {}


async def test_a_spawn_whose_key_leads_to_another_tree_pins_it(client, storage, serve):
    @activity
    async def flow(ctx):
        shared = await ctx.spawn(leaf, 0, step="shared", idempotency_key="k")
        await ctx.wait_for_signal("go")
        return await shared.result()

    seen = await serve(flow, leaf)
    await (await client.submit(leaf, 7, idempotency_key="k")).result()
    handle = await client.submit(flow)
    await seen.wait(events.ActivityParked)
    assert await sweep(storage) == (0, 0, 0)
    await client.signal(handle.id, "go")
    assert await handle.result() == 7


async def test_each_class_has_its_own_clock_and_batches_are_bounded(client, storage, serve):
    seen = await serve(leaf)
    *_, failed = await client.submit_many(leaf, [1, 2, 3, -1])
    await seen.wait(events.RunEnded, 4)
    assert await sweep(storage, completed=NEVER, failed=None) == (0, 0, 0)
    assert await sweep(storage, failed=None, most=2) == (2, 2, 0)
    assert await sweep(storage, failed=NEVER, events=0) == (1, 1, 1)
    assert await storage.events(failed.id) == []
    assert (await storage.get_activity(failed.id)).status == "failed"
    assert await sweep(storage, completed=None) == (1, 1, 0)


async def test_a_key_that_has_moved_outlives_its_first_owner(client, storage, serve):
    await serve(leaf)
    await (await client.submit(leaf, 1, idempotency_key="k")).result()
    heir = await client.submit(
        leaf, 2, idempotency_key="k", on_duplicate="allow_reuse", delay=NEVER
    )
    assert await sweep(storage) == (1, 1, 0)
    assert await client.submit(leaf, 3, idempotency_key="k") == heir


async def test_three_workers_sweep_while_keys_are_reused_and_results_awaited(client, db, serve):
    totals = []

    @activity(max_attempts=1)
    async def flow(ctx, number: int):
        policy = "allow_reuse" if number % 3 == 0 else "return_existing"
        shared = [number % 5, (number + 2) % 5]
        kids = await ctx.spawn_many(
            leaf, shared, step="kids", idempotency_key=str, on_duplicate=policy
        )
        await ctx.sleep("nap", 0.02)
        totals.append(await ctx.wait_all(kids) == shared)

    retention = Retention(completed=0.001, failed=0.001, interval=0.02, batch_size=3)
    workers = [await serve(flow, leaf, retention=retention, concurrency=4) for _ in range(3)]
    for wave in range(1, 7):
        await client.submit_many(flow, range(wave, wave + 10))
        await eventually(lambda: len(totals) == 10 * wave)  # noqa: B023
    assert all(totals)

    async def all_gone():
        return not await rows_left(db)

    await eventually(all_gone)
    for seen in workers:
        assert not seen.of(events.AttemptFailed)
        # On a slow machine a write may outwait its lock timeout, and is then sent again.
        errors = [event.error for event in seen.of(events.WorkerError)]
        assert all(
            type(each) is StorageBusyError and "deadlock" not in str(each) for each in errors
        )
    assert any(seen.of(events.RetentionSwept) for seen in workers)
