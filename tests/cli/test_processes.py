"""The commands that run until they are told to stop, as real processes."""

import json
import re
import signal
import sys
from urllib.parse import urlsplit

import asyncpg
import httpx

from runnerq.cli.serving import loading
from tests.cli import jobs
from tests.cli.conftest import ADDRESS, said
from tests.support.pages import rows

WORKER = ("worker", "tests.cli.jobs")


async def get(url):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        return await http.get(url)


def test_a_target_is_a_module_an_activity_or_a_list(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert len(loading.find("tests/cli/jobs.py")) == 6
    assert loading.find("tests.cli.jobs:echo") == [jobs.echo]
    assert loading.find("tests.cli.jobs:pair") == jobs.pair


async def test_a_worker_outlives_a_task_that_exits_and_drains_on_a_signal(cli, start):
    worker = await start(*WORKER, "--health-port", "0", "--label", "zone=a")
    health = await said(worker, ADDRESS)
    ended = await cli("submit", "exits", "--max-attempts", 1, "--wait", code=1)
    assert "SystemExit(7)" in ended.stderr
    id = await cli.submit("gated")
    await said(worker, "at the gate")
    assert (await get(f"{health}/readyz")).status_code == 200
    worker.terminate()
    await said(worker, "draining for up to 25 s")
    assert (await get(f"{health}/readyz")).text == "draining\n"
    await worker.communicate(b"\n")
    assert worker.returncode == 0
    assert (await cli.json("show", id))["result"]["data"] == "through"
    assert re.search("stopped.*zone=a", (await cli("fleet")).stdout)


async def test_a_second_signal_ends_a_worker_despite_a_stuck_thread(cli, start):
    worker = await start(*WORKER, "--shutdown-grace", "1h")
    await cli.submit("stuck")
    await said(worker, "stuck for good")
    worker.terminate()
    await said(worker, "draining for")
    worker.terminate()
    assert await worker.wait() == 1


async def test_signals_end_a_worker_whose_loop_is_blocked(cli, start):
    worker = await start(*WORKER, "--shutdown-grace", "1h")
    await cli.submit("blocks")
    await said(worker, "blocking the loop")
    # Two different signals, because two of one kind may arrive as one.
    worker.terminate()
    worker.send_signal(signal.SIGINT)
    await said(worker, "Exiting before the worker has stopped")
    assert await worker.wait() == 1


async def test_an_application_makes_its_own_worker(cli, start):
    worker = await start("worker", "tests.cli.jobs:application", "--json", RUNNERQ_CONCURRENCY="3")
    assert json.loads(await said(worker, ".*with 3 slots.*"))["level"] == "INFO"
    assert await cli.submit("dependency", "--wait") == '"set up"'
    worker.terminate()
    await said(worker, "torn down")
    assert await worker.wait() == 0


async def test_a_function_that_cannot_be_called_is_explained(start):
    worker = await start("worker", "tests.cli.jobs:unfit")
    await said(worker, r"^Error: .*\(storage, \*\*settings\).*missing")
    assert await worker.wait() == 2


async def test_a_worker_without_its_database_is_live_but_not_ready(start, db, server_dsn):
    worker = await start(*WORKER, "--health-port", "0")
    health = await said(worker, ADDRESS)
    await said(worker, "serving")
    name = await db.fetchval("SELECT current_database()")
    server = await asyncpg.connect(server_dsn)
    await server.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS false')
    await server.execute(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = $1", name
    )
    await server.close()
    assert (await get(f"{health}/readyz")).status_code == 503
    assert (await get(f"{health}/livez")).status_code == 200


async def test_tail_prints_a_line_for_each_event(cli, start):
    tail = await start("tail", "--json", "--type", "wanted", "--limit", "1")
    await said(tail, "Following")
    await cli.submit("other")
    id = await cli.submit("wanted")
    assert json.loads(await tail.stdout.read())["activity_id"] == id
    assert await tail.wait() == 0


async def test_the_console_serves_until_a_signal(start):
    console = await start("console", "--port", "0")
    assert (await get(await said(console, ADDRESS))).status_code == 200
    console.terminate()
    assert await console.wait() == 0


async def test_a_worker_is_given_its_version_and_those_that_it_serves(cli, start):
    worker = await start(*WORKER, "--app-version", "v3", RUNNERQ_SERVES="v1, v2")
    await said(worker, "serving")
    worker.terminate()
    await worker.wait()
    (record,) = await cli.json("fleet")
    info = record["snapshot"]["info"]
    assert (info["version"], info["serves"]) == ("v3", ["v1", "v2"])


async def test_the_console_offers_the_queues_of_each_database(cli, start, dsn, empty_dsn):
    await cli("migrate", "--dsn", empty_dsn)
    await cli.submit("job", "--queue", "mail")
    await cli.submit("job", "--queue", "far", "--dsn", empty_dsn)
    console = await start("console", "--port", "0", "--also-dsn", empty_dsn)
    address = await said(console, ADDRESS)
    listed = await get(f"{address}/queues")
    assert rows(listed, "queue") == ["1-default", "1-mail", "2-default", "2-far"]
    page = await get(f"{address}/queues/2/far/activities")
    assert len(rows(page, "activity")) == 1
    assert str(urlsplit(dsn).password) not in listed.text + page.text

    narrow = await start("console", "--port", "0", "--no-all-queues")
    assert (await get(f"{await said(narrow, ADDRESS)}/queues/1/mail/")).status_code == 404
