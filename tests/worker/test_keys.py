"""Keys, order and debounce as users meet them, on real workers and the test kit's clock."""

import asyncio

import pytest

from runnerq import Activity, ConfigurationError, NonRetryableError, activity, events, fold
from tests.worker.workflow.conftest import assert_histories_fold

Job = Activity("job")


@pytest.fixture
async def env(runnerq_env):
    yield runnerq_env
    await assert_histories_fold(runnerq_env.storage)


@activity
async def own_key(ctx) -> str | None:
    return ctx.key


async def test_the_key_is_the_calls_else_the_types_else_the_parents(env):
    typed = activity(own_key.handler, name="typed", key="type's")
    keyless = activity(own_key.handler, name="keyless", key=None)

    @activity(key=lambda tenant: tenant.lower())
    async def parent(ctx, tenant: str) -> list[str | None]:
        children = [
            await ctx.spawn(typed, step="a", key="call's"),
            await ctx.spawn(typed, step="b"),
            await ctx.spawn(own_key, step="c"),
            await ctx.spawn(own_key, step="d", key=None),
            await ctx.spawn(keyless, step="e"),
        ]
        return [await child.result() for child in children]

    env.worker(parent, own_key, typed, keyless)
    handle = await env.client.submit(parent, "ACME")
    await env.run_until_idle()
    assert await handle.result() == ["call's", "type's", "acme", None, None]
    assert fold(await env.storage.events(handle.id)).key == "acme"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": lambda job: job["tenant"]}, "'job', item 1: the key function raised KeyError"),
        ({"key": lambda job: job.get("tenant")}, "must return a string, not NoneType"),
        ({"key": len}, "must return a string, not int"),
        ({"key": lambda job: ""}, "not an empty one"),
        ({"key": lambda job: "é" * 513}, "limit of 1024 bytes"),
        ({"key": "a\0"}, "NUL"),
        ({"key": 7}, "key must be a string"),
        ({"ordered": True}, "ordered needs a key"),
        ({"ordered": "yes", "key": "k"}, "True or False"),
        ({"debounce": 1, "key": None}, "debounce needs a key"),
        ({"debounce": 1, "key": "k", "delay": 1}, "combined with delay"),
        ({"debounce": 1, "key": "k", "idempotency_key": "i"}, "combined with idempotency_key"),
        ({"debounce": 2, "key": "k", "max_debounce": 1}, "at least debounce"),
        ({"max_debounce": 1, "key": "k"}, "needs debounce"),
    ],
)
async def test_a_bad_key_or_option_stores_nothing(client, storage, options, message):
    with pytest.raises(ConfigurationError, match=message) as refusal:
        await client.submit_many(Job, [{"tenant": "a"}, {"card": "hunter2"}], **options)
    assert "hunter2" not in str(refusal.value)
    assert await storage.list() == []


@pytest.mark.parametrize("key", [" ", "'\"\\{,}", "NULL", "".join(map(chr, range(0x400, 0x600)))])
async def test_any_text_is_a_key(env, key):
    env.worker(own_key)
    await env.client.set_key_limit(own_key, 1, (5, 60), key=key)
    handle = await env.client.submit(own_key, key=key, debounce=0.001)
    await env.skip_time(1)
    await env.run_until_idle()
    assert await handle.result() == key


async def test_one_holds_its_place_through_retries_parks_and_generations(env):
    log = []

    @activity(key="k", ordered=True, retry_delay=60)
    async def step(ctx, name: str) -> None:
        log.append(name)
        if name == "first":
            await ctx.sleep("nap", 600)
            if ctx.attempt == 1:
                raise ValueError("again")
            await ctx.continue_as_new("continued")

    env.worker(step)
    await env.client.submit(step, "first", delay=60, priority="low")
    await env.client.submit_many(step, ["second", "third"], priority="critical")
    for _ in range(3):
        await env.run_until_idle()
        assert "second" not in log
        await env.skip_time(3600)
    await env.run_until_idle()
    assert log == ["first", "first", "first", "continued", "second", "third"]


@pytest.mark.parametrize("undo_key", [{}, {"key": None}])
@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
async def test_one_holds_its_place_until_its_compensations_finish(env, ending, undo_key):
    log = []

    @activity(**undo_key)
    async def refund(ctx, name: str) -> None:
        await ctx.sleep("slow", 600)
        log.append((name, ctx.key))

    @activity(key="k", ordered=True)
    async def pay(ctx, name: str) -> None:
        if name == "first":
            await ctx.compensate(refund, "refund", step="refund")
            await ctx.wait_for_signal("go")
            raise NonRetryableError("declined")
        log.append(name)

    env.worker(pay, refund)
    await env.client.set_key_limit(pay, 1)
    first, _ = await env.client.submit_many(pay, ["first", "second"])
    await env.run_until_idle()
    await (env.client.signal(first.id, "go") if ending == "fails" else env.client.cancel(first.id))
    await env.run_until_idle()
    (stat,) = await env.storage.keys()
    assert (log, stat.held_by, stat.head_id) == ([], "order", first.id)
    await env.skip_time(600)
    await env.run_until_idle()
    assert log == [("refund", None if undo_key else "k"), "second"]


@pytest.mark.parametrize(("ending", "ran"), [("cancel", []), ("signal", ["second"])])
async def test_one_waits_for_what_its_children_undo_but_not_for_them(env, ending, ran):
    log = []

    @activity
    async def refund(ctx) -> None:
        await ctx.sleep("slow", 600)

    @activity
    async def charge(ctx) -> None:
        await ctx.compensate(refund, step="refund")
        await ctx.wait_for_signal("never")

    @activity(key="k", ordered=True)
    async def pay(ctx, name: str) -> None:
        if name == "first":
            await ctx.spawn(charge, step="charge")
            await ctx.wait_for_signal("go")
            raise NonRetryableError("declined")
        log.append(name)

    env.worker(pay, charge, refund)
    first, _ = await env.client.submit_many(pay, ["first", "second"])
    await env.run_until_idle()
    await (env.client.signal(first.id, "go") if ending == "signal" else env.client.cancel(first.id))
    await env.run_until_idle()
    assert log == ran
    await env.skip_time(600)
    await env.run_until_idle()
    assert log == ["second"]


@pytest.mark.parametrize("call", ["spawn", "compensate"])
async def test_a_child_cannot_queue_behind_its_ancestor(env, call):
    @activity
    async def middle(ctx) -> None:
        await ctx.spawn(top, "leaf", step="fine", key="other")
        await getattr(ctx, call)(top, "leaf", step="stuck")

    @activity(key="k", ordered=True)
    async def top(ctx, role: str) -> None:
        if role == "root":
            await (await ctx.spawn(middle, step="middle")).result()

    env.worker(top, middle)
    root = await env.client.submit(top, "root")
    await env.run_until_idle()
    (failed,) = await env.storage.list(type=middle, status="failed")
    assert failed.last_error.type == "WorkflowError"
    assert "'stuck'" in failed.last_error.message
    assert f"its own ancestor {root.id}" in failed.last_error.message


async def test_a_conversations_successor_keeps_its_key(env):
    heard = []

    @activity(key="k", ordered=True, idempotency_key="chat", on_duplicate="return_unfinished")
    async def chat(ctx) -> None:
        heard.append((await ctx.receive("say"), ctx.key))

    env.worker(chat)
    for word in "abc":
        await env.client.submit(chat, send=("say", word))
    await env.run_until_idle()
    assert heard == [("a", "k"), ("b", "k"), ("c", "k")]


async def test_a_burst_runs_once_with_its_last_input(env):
    ran = []

    @activity(key=lambda edit: edit[0], debounce=30, max_debounce=70)
    async def reindex(ctx, edit: str) -> None:
        ran.append(edit)

    env.worker(reindex)
    handles = await asyncio.gather(*(env.client.submit(reindex, e) for e in ["a1", "b1", "a2"]))
    assert [handle.created for handle in handles] == [True, True, False]
    for edit in ["a3", "a4", "a5"]:
        await env.skip_time(20)
        await env.run_until_idle()
        again = await env.client.submit(reindex, edit)
        assert (again.id, again.created) == (handles[0].id, False)
    assert ran == ["b1"]
    await env.skip_time(10)
    await env.run_until_idle()
    assert ran == ["b1", "a5"]
    await env.wait_for(events.ActivityDebounced, count=4)


async def test_the_last_input_waits_for_the_one_before_and_runs_last(env):
    ran = []

    @activity(key="k", debounce=30)
    async def reindex(ctx, edit: int) -> None:
        await ctx.wait_for_signal("go") if edit == 1 else None
        ran.append(edit)

    env.worker(reindex)
    first = await env.client.submit(reindex, 1)
    await env.skip_time(30)
    await env.run_until_idle()
    assert (await env.client.submit(reindex, 2)).created
    await env.skip_time(30)
    await env.run_until_idle()
    assert ran == []

    await env.client.pause(key="k")
    await env.client.cancel(first.id)
    await env.client.retry(first.id)
    await env.client.signal(first.id, "go")
    assert not (await env.client.submit(reindex, 3)).created
    await env.client.resume(key="k")
    await env.skip_time(30)
    await env.run_until_idle()
    assert ran == [1, 3]


async def test_a_retried_input_runs_before_a_later_one_that_waits(env):
    ran = []

    @activity(key="k", debounce=30)
    async def reindex(ctx, edit: int) -> None:
        ran.append(edit)
        if ran == [1]:
            raise NonRetryableError("the index is down")

    env.worker(reindex)
    first = await env.client.submit(reindex, 1)
    await env.skip_time(30)
    await env.run_until_idle()
    await env.client.submit(reindex, 2)
    await env.client.retry(first.id)
    await env.skip_time(30)
    await env.run_until_idle()
    assert ran == [1, 1, 2]


async def test_spawns_and_ticks_are_never_debounced(env):
    child = activity(own_key.handler, name="child", key="k", debounce=30)

    @activity
    async def parent(ctx) -> None:
        for name in "ab":
            await ctx.spawn(child, step=name)

    env.worker(parent, child)
    await env.client.submit(parent)
    await env.client.schedules.set("nightly", child, cron="0 0 1 1 *")
    await env.client.schedules.trigger("nightly")
    await env.run_until_idle()
    assert len(await env.storage.list(type=child, status="completed")) == 3
    with pytest.raises(ConfigurationError, match="send cannot"):
        await env.client.submit(child, send=("topic", 1))


async def test_the_reads_say_what_holds_each_key_back(env):
    client, storage = env.client, env.storage
    env.worker(own_key)
    await client.set_key_limit(own_key, rate=(1, 60))
    await client.pause(own_key, key="paused")
    await client.submit_many(own_key, [None] * 4, key="rated")
    await client.submit_many(own_key, [None] * 2, key="paused")
    await client.submit(Job, 1, key="unserved")
    await env.run_until_idle()
    await env.skip_time(30)

    assert [(k.key, k.backlog, k.exact, k.held_by) for k in await storage.keys()] == [
        ("rated", 3, True, "rate"),
        ("paused", 2, True, "paused"),
        ("unserved", 1, True, None),
    ]
    assert [(each.key, each.paused, each.rate) for each in await storage.key_limits()] == [
        (None, False, (1, 60)),
        ("paused", True, None),
    ]
    assert await storage.limits() == []
    assert all(stat.oldest_due_age >= 30 for stat in await storage.stats(status="pending"))
    assert (await storage.trend(10, points=2))[-1].backlog == pytest.approx(6)

    await env.skip_time(30)
    await env.run_until_idle()
    assert len(await storage.list(status="completed")) == 2
