import asyncio
import logging
import pickle

import pytest

from runnerq import Activity, Client, NonRetryableError, activity, events
from tests.support.watching import Recording
from tests.support.workload import ENDING, fine, finish, run_each

logger = logging.getLogger("shop")


@pytest.fixture(autouse=True)
def _logging(caplog):
    factory = logging.getLogRecordFactory()
    caplog.set_level(logging.DEBUG, "runnerq")
    caplog.set_level(logging.DEBUG, "shop")
    yield
    logging.setLogRecordFactory(factory)


def records(caplog, name="runnerq.events"):
    return [record for record in caplog.records if record.name == name]


async def test_each_event_is_one_record_with_its_fields(client, make_worker, caplog):
    worker = make_worker(*ENDING, plugins=["log"], wait_grace=0)
    heard = Recording(worker)
    async with worker:
        first, *_ = await run_each(client)

    logged = records(caplog)
    assert [record.event for record in logged] == [event.name for event in heard]
    done = next(
        each
        for each in logged
        if each.event == "activity_completed" and each.activity_id == str(first.id)
    )
    assert (done.activity_type, done.attempt, done.executor_id) == ("fine", 1, worker.id)
    assert done.getMessage() == (
        f"activity_completed activity_id={first.id} activity_type=fine attempt=1 "
        f"duration={done.duration:.3f}"
    )
    failed = next(each for each in logged if each.event == "activity_failed")
    assert (failed.levelname, failed.error_message) == ("ERROR", "no such account")
    assert "workload.py" in failed.getMessage()


async def test_a_handlers_records_name_their_activity(client, start_worker, caplog):
    @activity
    async def in_a_task(ctx):
        await asyncio.sleep(0)
        logger.info("%s", ctx.activity_id)
        logger.info("mine", extra={"activity_id": "mine", "attempt": "first"})

    @activity
    def in_a_thread(ctx):
        logger.info("%s", ctx.activity_id)

    await start_worker(in_a_task, in_a_thread, plugins=["log"])
    for handle in await run_each(client, [in_a_task, in_a_task, in_a_thread]):
        await handle.result()
    logger.info("outside")

    *inside, outside = records(caplog, "shop")
    assert len(inside) == 5
    formatter = logging.Formatter("%(activity_id)s", defaults={"activity_id": "outside"})
    assert all(formatter.format(each) == each.getMessage() for each in [*inside, outside])
    assert pickle.loads(pickle.dumps(inside[0])).activity_id == inside[0].activity_id


@pytest.mark.parametrize("someone_listens", [False, True])
async def test_an_error_is_logged_once(make_worker, caplog, someone_listens):
    worker = make_worker(fine, plugins=["log"])
    worker.on(events.WorkerStarted, lambda _: 1 / 0)
    if someone_listens:
        worker.on(events.ListenerError, lambda _: None)
    await worker.start()
    (record,) = [each for each in caplog.records if each.levelno >= logging.ERROR]
    assert (record.event, record.error_type) == ("listener_error", "ZeroDivisionError")


async def test_escapes_stay_text_and_secrets_stay_out(storage, make_worker, caplog):
    nasty = "%s \x1b[2J\r\nERROR forged\u2028\x9b\u202e"
    contract = Activity(f"name{nasty}", input=str)

    async def fail():
        raise NonRetryableError(nasty) from KeyError(nasty)

    async def handler(ctx, input):
        await ctx.run(f"step{nasty}", fail)

    worker = make_worker(plugins=["log"])
    worker.register(contract, handler)
    async with worker, Client(storage, plugins=["log"]) as client:
        secrets = {"metadata": {"token": "hunter2"}, "idempotency_key": "hunter2"}
        await finish(await client.submit(contract, "hunter2", **secrets))

    logged = records(caplog)
    assert {"activity_submitted", "step_failed", "activity_failed"} <= {r.event for r in logged}
    for record in logged:
        first, *rest = record.getMessage().split("\n")
        assert all(line.isprintable() for line in [first, *rest])
        assert all(line.startswith("    ") for line in rest)
        assert getattr(record, "activity_type", "").isprintable()
        assert "hunter2" not in repr(vars(record))
    assert "x1b[2J" in caplog.text
