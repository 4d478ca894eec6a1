"""A child that a handler forks takes nothing of the worker's with it."""

import os
import signal
import socket
from urllib.parse import urlsplit

import pytest

from tests.cli import forking_jobs as jobs
from tests.cli.conftest import ADDRESS, said
from tests.support.watching import eventually

# With None in its place, importing uvloop fails.
WITHOUT_UVLOOP = """
import sys, tests.cli.forking_jobs, runnerq.cli
sys.modules["uvloop"] = None
runnerq.cli.main()
"""
PROGRAMS = {
    "command-uvloop": ("-m", "runnerq", "worker", jobs.__name__),
    "command-asyncio": ("-c", WITHOUT_UVLOOP, "worker", jobs.__name__),
    "manual-uvloop": ("-m", jobs.__name__, "uvloop"),
    "manual-asyncio": ("-m", jobs.__name__, "asyncio"),
}
NO_CONNECTIONS = """
SELECT count(*) = 0 FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'runnerq'
"""


@pytest.mark.parametrize("program", PROGRAMS)
async def test_a_childs_signals_and_exit_are_its_own(client, python, program):
    worker = await python(*PROGRAMS[program])

    async def result(activity):
        return await (await client.submit(activity)).result(60)

    assert await result(jobs.in_a_thread) == []
    assert await result(jobs.on_the_loop) == []
    assert await result(jobs.runs_programs) == [-signal.SIGTERM] * 2
    if program.startswith("manual"):
        assert await result(jobs.asks_an_early_pool)
    assert worker.returncode is None
    worker.terminate()
    assert await worker.wait() == 0


async def test_an_orphan_holds_no_port_or_connection(cli, db, start):
    flags = ("--health-port", "0", "--plugin", "prometheus")
    worker = await start("worker", jobs.__name__, *flags, RUNNERQ_METRICS_PORT="0")
    health = urlsplit(await said(worker, ADDRESS)).port
    metrics = int(await said(worker, r"(?<=, port )\d+"))
    orphan = int(await cli.submit("leaves_a_child", "--wait"))
    try:
        worker.kill()
        await eventually(lambda: worker.returncode)
        for port in (health, metrics):
            socket.create_server(("127.0.0.1", port)).close()
        await eventually(lambda: db.fetchval(NO_CONNECTIONS))
    finally:
        os.kill(orphan, signal.SIGKILL)
