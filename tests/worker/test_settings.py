"""Bad settings are refused at once, by name."""

import inspect
from datetime import timedelta

import pytest

from runnerq import Activity, Client, ConfigurationError, Retention, RunnerQError, Worker, activity
from runnerq.postgres import PostgresStorage

BAD_SETTINGS = {
    "concurrency": [0, 1.5, "10", True, None],
    "lease": [0, -1, float("inf"), "60", 10],
    "heartbeat": [0, 60, timedelta(minutes=2)],
    "reaper_interval": [0, float("nan")],
    "reaper_batch_size": [0, 2**31],
    "poll_interval": [0],
    "wait_grace": [-1],
    "shutdown_grace": [None],
    "max_activity_depth": [-1],
    "labels": [["a"], {"a": 1}, {"a": "\0"}, {"\ud800": "a"}],
    "activity_types": [[], "ping"],
    "retention": [{"completed": 1}, 3600],
}


@activity
async def ping(ctx): ...


def defaults(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def test_the_defaults():
    assert (
        defaults(Worker).items()
        >= {
            "concurrency": 10,
            "activity_types": None,
            "lease": 60,
            "heartbeat": 10,
            "reaper_interval": 5,
            "reaper_batch_size": 100,
            "poll_interval": 1,
            "wait_grace": 2,
            "shutdown_grace": 30,
            "max_activity_depth": 32,
            "retention": None,
        }.items()
    )
    assert defaults(PostgresStorage.connect)["pool_size"] == 10
    assert Retention() == Retention(0, 0, 0, timedelta(minutes=10), 100)


async def test_a_bad_worker_setting_is_named(storage):
    for setting, values in BAD_SETTINGS.items():
        for value in values:
            with pytest.raises(ConfigurationError, match=setting):
                Worker(storage, **{setting: value})

    for activities, reason in [
        (ping, "must be a list"),
        ([ping.handler], "an Activity"),
        ([Activity("ship")], "contract with no handler"),
        ([ping, activity(ping.handler)], "two of the activities are named 'ping'"),
    ]:
        with pytest.raises(ConfigurationError, match=reason):
            Worker(storage, activities=activities)

    worker = Worker(storage, [ping], activity_types=["pong"])
    with pytest.raises(ConfigurationError, match="'pong', which has no handler"):
        await worker.start()
    with pytest.raises(ConfigurationError, match="grace"):
        await worker.stop(grace=-1)


@pytest.mark.parametrize("setting", ["completed", "failed", "events", "interval", "batch_size"])
def test_a_bad_retention_is_named(setting):
    with pytest.raises(ConfigurationError, match=setting):
        Retention(**{setting: -1})


async def test_a_bad_storage_setting_is_named(dsn):
    for setting in ({"queue": ""}, {"queue": "\0"}, {"pool_size": 0}, {"max_payload_bytes": 0}):
        with pytest.raises(ConfigurationError, match=next(iter(setting))):
            await PostgresStorage.connect(dsn, **setting)


@pytest.mark.parametrize("kind", [Worker, Client])
def test_an_address_in_place_of_a_storage_is_not_quoted(kind):
    with pytest.raises(RunnerQError, match=r"PostgresStorage\.connect") as refusal:
        kind("postgresql://app:hunter2@127.0.0.1/app")
    assert "hunter2" not in str(refusal.value)


def test_a_handler_with_no_instance_or_no_name_is_refused():
    class Service:
        async def __call__(self, ctx): ...

    with pytest.raises(ConfigurationError, match="a method with no instance"):
        activity(Service.__call__)
    with pytest.raises(ConfigurationError, match="a Service has no name"):
        activity(Service())


async def test_an_activity_can_lend_its_handler_to_a_contract(client, make_worker):
    worker = make_worker()
    worker.register(Activity("pong"), ping)
    await worker.start()
    assert await (await client.submit(Activity("pong"))).result(30) is None
