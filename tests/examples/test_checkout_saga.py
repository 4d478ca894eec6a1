"""examples/checkout_saga.py, on the roads that its own story does not take."""

from datetime import timedelta

import pytest

from runnerq import InvalidStatusError, NonRetryableError
from tests.examples.loading import example

saga = example("checkout_saga")
PIANO = saga.Order("piano", 900_000, "Vienna")
EVERY_EFFECT = ["reserved the piano", "charged 900000", "shipped to Vienna"]


async def awaiting_approval(env, services):
    env.worker(*saga.ACTIVITIES, deps=services)
    handle = await env.client.submit(saga.checkout, PIANO)
    await env.run_until_idle()
    assert list(services.done.values()) == EVERY_EFFECT[:2]
    return handle


async def test_an_order_that_nobody_approves_is_undone(runnerq_env):
    handle = await awaiting_approval(runnerq_env, services := saga.Services())
    await runnerq_env.skip_time(timedelta(days=1))
    assert (await handle.result(30), services.done) == ("not approved", {})


async def test_a_cancelled_order_is_undone_and_can_start_over(runnerq_env):
    handle = await awaiting_approval(runnerq_env, services := saga.Services())
    await handle.cancel()
    await runnerq_env.run_until_idle()
    assert services.done == {}
    with pytest.raises(InvalidStatusError):
        await runnerq_env.client.retry(handle.id)
    await runnerq_env.client.retry(handle.id, fresh=True)
    await handle.send("approval", True)
    assert (await handle.result(30), list(services.done.values())) == ("shipped", EVERY_EFFECT)


async def test_a_receipt_that_fails_refunds_nothing(runnerq_env):
    class NoMail(saga.Services):
        async def send_receipt(self, order):
            raise NonRetryableError

    handle = await awaiting_approval(runnerq_env, services := NoMail())
    await handle.send("approval", True)
    await runnerq_env.run_until_idle()
    assert (await handle.status(), list(services.done.values())) == ("failed", EVERY_EFFECT)
