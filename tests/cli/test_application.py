"""What a worker's module does to logging and to the environment."""

import json
import re

import pytest

from tests.cli.conftest import ADDRESS, said

MODULE = """
import contextlib, logging, logging.config, os, sys
from runnerq import Worker, activity

CONSOLE = dict(version=1, handlers=dict(out={{"class": "logging.StreamHandler"}}))

def at(moment):
    if moment == {moment!r}:
        {set_up}

at("import")

@activity
async def fails(ctx):
    at("run")
    logging.getLogger("shop").error("own line")
    raise ValueError("out of stock")

@contextlib.asynccontextmanager
async def factory(storage, **settings):
    at("factory")
    yield Worker(storage, [fails], **settings)
"""
INI = """
[loggers]
keys=root
[handlers]
keys=out
[formatters]
keys=
[logger_root]
handlers=out
[handler_out]
class=StreamHandler
args=(sys.stdout,)
"""
SET_UPS = {
    "bare": "logging.config.dictConfig(dict(version=1))",
    "root": "logging.config.dictConfig(CONSOLE | dict(root=dict(handlers=['out'])))",
    "named": "logging.config.dictConfig(CONSOLE | dict(loggers=dict("
    "shop=dict(handlers=['out']), runnerq=dict(handlers=['out']))))",
    "muted": "logging.config.dictConfig(dict(version=1, loggers=dict("
    "runnerq=dict(level='CRITICAL', propagate=False))))",
    "file": "logging.config.fileConfig('log.ini')",
    "stray": "logging.info('hello')",
    "basic": "logging.basicConfig(level='CRITICAL', force=True)",
    "added": "logging.root.addHandler(logging.StreamHandler(sys.stdout))",
}


@pytest.fixture
def launch(start, tmp_path):
    (tmp_path / "log.ini").write_text(INI)

    async def launch(set_up, *flags, moment="import", **variables):
        (tmp_path / "shop.py").write_text(MODULE.format(set_up=set_up, moment=moment))
        return await start("worker", "shop:factory", *flags, cwd=tmp_path, **variables)

    return launch


@pytest.fixture
def log_of_a_failure(cli, launch):
    async def log_of_a_failure(*arguments, **settings):
        worker = await launch(*arguments, **settings)
        await cli("submit", "fails", "--max-attempts", 1, "--wait", code=1)
        worker.terminate()
        return (await worker.communicate())[0].decode()

    return log_of_a_failure


@pytest.mark.parametrize(
    ("moment", "kind"),
    [*(("import", kind) for kind in SET_UPS), ("factory", "added"), ("run", "root")],
)
async def test_a_failure_is_logged_once(log_of_a_failure, moment, kind):
    log = await log_of_a_failure(SET_UPS[kind], moment=moment)
    assert log.count("activity_dead_letter") == 1, log
    assert log.count("own line") <= 1


@pytest.mark.parametrize(
    ("moment", "kind"),
    [("import", "stray"), ("import", "muted"), ("factory", "basic"), ("run", "file")],
)
async def test_flags_beat_the_applications_set_up(log_of_a_failure, moment, kind):
    log = await log_of_a_failure(SET_UPS[kind], "--log-json", "--log-level", "debug", moment=moment)
    if moment == "run":  # the flags come back with the worker's next record
        log = log.replace("own line\n", "")
    events = [json.loads(line).get("event") for line in log.splitlines()]
    assert events.count("activity_dead_letter") == events.count("run_ended") == 1


async def test_a_stray_call_leaves_the_usual_log(launch):
    assert re.match(r"\S+Z INFO", await said(await launch(SET_UPS["stray"]), ".*serving"))


async def test_the_applications_level_and_format_stand(log_of_a_failure):
    log = await log_of_a_failure("logging.basicConfig(level='WARNING', format='> %(message)s')")
    assert "> activity_dead_letter" in log
    assert "serving" not in log


async def test_a_flag_that_cannot_apply_is_explained(log_of_a_failure, tmp_path):
    log = await log_of_a_failure("logging.basicConfig(filename='shop.log')", "--log-json")
    assert re.search("--log-json leaves.*shop.log", json.loads(log)["message"])
    assert "activity_dead_letter" in (tmp_path / "shop.log").read_text()


async def test_variables_are_read_after_the_import_and_flags_beat_them(launch, dsn):
    dotenv = {
        "RUNNERQ_DSN": dsn,
        "RUNNERQ_QUEUE": "billing",
        "RUNNERQ_CONCURRENCY": "3",
        "RUNNERQ_LEASE": "90s",
        "RUNNERQ_HEALTH_PORT": "0",
        "RUNNERQ_LOG_JSON": "true",
        "RUNNERQ_PLUGINS": "prometheus",
        "RUNNERQ_METRICS_PORT": "0",
    }
    set_up = f"os.environ.update({dotenv})"
    worker = await launch(set_up, "--concurrency", "4", RUNNERQ_DSN="", RUNNERQ_LEASE="unset")
    await said(worker, ADDRESS)
    await said(worker, "serving /metrics")
    line = json.loads(await said(worker, ".*serving fails.*"))
    assert line["message"].endswith("queue 'billing', with 4 slots")


async def test_a_variable_that_the_module_removes_is_gone(launch):
    worker = await launch("del os.environ['RUNNERQ_QUEUE']", RUNNERQ_QUEUE="billing")
    assert await said(worker, "on queue '.*'") == "on queue 'default'"


async def test_a_variable_that_comes_too_late_is_named(launch):
    worker = await launch("os.environ['RUNNERQ_QUEUE'] = 'billing'", moment="factory")
    assert "RUNNERQ_QUEUE" in await said(worker, "WARNING.*|serving")


async def test_a_switch_can_be_set_to_false(launch):
    worker = await launch("pass", RUNNERQ_LOG_JSON="false")
    assert re.match(r"\S+Z INFO", await said(worker, ".*serving"))
