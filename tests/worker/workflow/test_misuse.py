import asyncio
import socket

import pytest

from runnerq import Activity, ActivityFailedError, WorkflowError, activity, events

Child = Activity("child", input=int, output=int)


async def nothing():
    pass


async def a_name_twice(ctx):
    """used twice in one run: give each step"""
    await ctx.run("charge", nothing)
    await ctx.sleep("charge", 0)


async def a_wait_inside_a_step(ctx):
    """step 'outer' tried to wait.*move the wait into the handler"""
    await ctx.run("outer", ctx.sleep, "inner", 1)


async def a_result_inside_a_step(ctx):
    """move the wait into the handler"""
    await ctx.run("outer", (await ctx.spawn(Child, 1, step="child")).result)


async def a_value_that_cannot_be_stored(ctx):
    """the value of step 'open' cannot be stored as JSON"""
    await ctx.run("open", object, returns=int)


async def a_value_of_another_type(ctx):
    """the value of step 'ratio' .*(declare its real type|does not fit)"""
    await ctx.run("ratio", lambda: {1: 2})


async def a_call_in_place_of_a_function(ctx):
    """needs the function itself, then its arguments"""
    await ctx.run("charge", nothing())


async def a_child_in_place_of_a_function(ctx):
    """not the activity 'child': make it a child with ctx.spawn"""
    await ctx.run("pack", Child, 1)


async def a_reserved_name(ctx):
    """cannot begin with \\$: rename"""
    await ctx.run("$result", nothing)


async def a_duration_in_words(ctx):
    """a sleep's duration must be"""
    await ctx.sleep("nap", "1 day")


async def a_signal_type_that_cannot_be_stored(ctx):
    """signal 'go': socket cannot be a payload type.*use a dataclass"""
    await ctx.wait_for_signal("go", socket.socket)


async def wait_any_of_nothing(ctx):
    """needs at least one handle"""
    await ctx.wait_any([])


async def wait_all_of_one_handle(ctx):
    """takes a list of handles"""
    await ctx.wait_all(await ctx.spawn(Child, 1, step="child"))


async def a_wait_for_itself(ctx):
    """cannot wait for its own result"""
    await ctx.deps.handle(Child, ctx.activity_id).result()


def a_step_in_a_plain_handler(ctx):
    """make the handler an async def"""
    asyncio.run(ctx.run("charge", nothing))


async def a_step_that_changed_its_kind(ctx):
    """recorded as a run and is now a sleep: give the changed step a new name"""
    if ctx.attempt == 1:
        await ctx.run("step", nothing)
        raise ConnectionError
    await ctx.sleep("step", 0)


async def a_spawn_whose_inputs_changed(ctx):
    """had 1 inputs when it was recorded and has 2 now: compute the inputs in a step"""
    await ctx.spawn_many(Child, range(ctx.attempt), step="children")
    raise ConnectionError


MISUSES = [each for name, each in list(globals().items()) if name.startswith(("a_", "wait_"))]


async def test_misuse_fails_for_good_and_says_what_to_do(client, serve):
    flows = [activity(retry_delay=0, max_attempts=3)(misuse) for misuse in MISUSES]
    await serve(*flows, deps=client)
    for flow in flows:
        with pytest.raises(ActivityFailedError, match=flow.handler.__doc__) as raised:
            await (await client.submit(flow)).result(timeout=30)
        assert raised.value.status == "failed", flow.name


async def test_a_context_cannot_be_used_after_its_run(client, serve):
    kept = []

    @activity
    async def flow(ctx, parks):
        kept.append(ctx)
        await ctx.sleep("nap", 1000 if parks else 0)

    seen = await serve(flow)
    await client.submit_many(flow, [False, True])
    await seen.wait(events.RunEnded, 2)
    for ctx in kept:
        for late in (ctx.run("a", nothing), ctx.sleep("b", 0), ctx.spawn(Child, 1, step="c")):
            with pytest.raises(WorkflowError, match=r"run has ended.*do not keep ctx"):
                await late


async def test_a_tree_cannot_grow_past_its_depth(client, storage, serve):
    @activity
    async def recurse(ctx):
        await (await ctx.spawn(recurse, step="deeper")).result()

    seen = await serve(recurse, max_activity_depth=2)
    with pytest.raises(ActivityFailedError, match=r"depth 3, past max_activity_depth of 2: flat"):
        await (await client.submit(recurse)).result()
    assert [(each.depth, each.status) for each in await storage.list()] == [
        (depth, "failed") for depth in (2, 1, 0)
    ]
    assert not seen.of(events.ActivityRetrying)
