import pytest

from runnerq import activity
from runnerq.testing import replay_check


def flow(handler):
    return activity(handler, name="flow", max_attempts=2, retry_delay=1000)


async def do(ctx, name):
    await ctx.run(name, ctx.deps.append, name)


@pytest.fixture
def deploy(runnerq_env):
    """Runs some code until it is idle. `deploy.effects` has the steps that ran."""

    async def deploy(handler, *others):
        worker = runnerq_env.worker(flow(handler), *others, deps=deploy.effects)
        await runnerq_env.run_until_idle()
        await worker.stop()

    deploy.effects = []
    return deploy


@pytest.fixture
def check(storage, db):
    """The findings as (problem, step), having seen that no step ran and nothing was written."""

    async def check(handler, *others, **settings):
        effects, before = [], await db.fetchval("SELECT count(*) FROM runnerq.events")
        found = await replay_check(storage, [flow(handler), *others], deps=effects, **settings)
        assert not effects
        assert await db.fetchval("SELECT count(*) FROM runnerq.events") == before
        return [(each.problem, each.step) for each in found]

    return check
