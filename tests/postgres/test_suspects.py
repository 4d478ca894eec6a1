"""Activities whose leases keep expiring are started apart."""

import pytest

from runnerq import Activity
from runnerq.storage.messages import Outcome, Write

Job = Activity("job")


async def claim(env, worker="survivor", lease=60):
    reply = await env.storage.exchange(Write(worker), [], ["job"], 100, lease)
    return reply.claims


async def crash(env, times):
    for _ in range(times):
        await env.skip_time(60)
        assert await claim(env, "doomed", lease=0)
        await env.storage.reap(Write("reaper"), 100, [])


async def test_one_death_holds_nothing_back(runnerq_env):
    await runnerq_env.client.submit_many(Job, [None] * 5)
    await crash(runnerq_env, 1)
    assert len(await claim(runnerq_env)) == 5


@pytest.mark.parametrize("limited", [False, True])
async def test_a_worker_starts_one_suspect_at_a_time_and_all_other_work(runnerq_env, limited):
    env = runnerq_env
    await env.client.submit_many(Job, [None] * 5)
    await crash(env, 2)
    if limited:
        await env.client.set_limit(Job, rate=(7, 3600))
    await env.client.submit_many(Job, [None] * 2)
    assert sorted(each.started.attempt for each in await claim(env)) == [1, 1, 3]

    await env.skip_time(0.2)
    assert len(await claim(env, "another")) == 1
    await env.skip_time(2)
    assert len(await claim(env)) == 1, "the first has survived its trial"
    assert {verdict.result async for verdict in env.storage.verify()} == {"ok"}


async def test_a_last_attempt_is_never_shared_with_a_suspect(runnerq_env):
    env = runnerq_env
    await env.client.submit_many(Job, [None] * 2, max_attempts=3)
    await crash(env, 2)
    (first,) = await claim(env)
    await env.skip_time(3600)
    assert not await claim(env)
    await env.skip_time(60)
    done = Outcome(first.started.activity_id, first.token, 0, "null")
    assert len((await env.storage.exchange(Write("survivor"), [done], ["job"], 9, 60)).claims) == 1
