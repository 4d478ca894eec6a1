"""`doctor` names each trouble, and is quiet without it."""

import asyncio
import threading
from dataclasses import replace

import pytest

from runnerq import activity, events
from runnerq.cli.commands.doctor import writing
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from runnerq.storage.messages import Write
from runnerq.testing.conformance import moves
from tests.cli.conftest import Cli
from tests.support.schemas import connected
from tests.support.watching import Recording, eventually


async def problems(cli, check):
    findings = await cli.json("doctor", code=1)
    return [
        each["detail"] for each in findings if (each["check"], each["result"]) == (check, "problem")
    ]


@activity(timeout=0.02, max_attempts=1)
def hangs(ctx):
    ctx.deps.wait(60)


@pytest.mark.parametrize("fleet", [True, False])
async def test_a_hung_run_is_named_once(cli, client, storage, make_worker, fleet):
    gate = threading.Event()
    worker = make_worker(hangs, deps=gate, lease=0.3, heartbeat=0.03)
    heard = Recording(worker)
    await worker.start()
    handle = await client.submit(hangs)
    try:
        await heard.wait(events.ActivityDeadLetter)
        if fleet:
            await storage.save_executor(worker.snapshot(), interval=60)
        (problem,) = await problems(cli, "runs")
    finally:
        gate.set()
    assert f"'hangs' {handle.id} {'hangs' if fleet else 'hung'} on worker {worker.id}" in problem
    if fleet:

        async def freed():
            return not worker.snapshot().state.running

        await eventually(freed)
        await storage.save_executor(worker.snapshot(), interval=60)
        await cli("doctor")


async def test_a_worker_that_lost_a_loop_is_named_even_once_stopped(cli, storage, start_worker):
    worker = await start_worker(hangs)
    snapshot = worker.snapshot()
    failed = replace(snapshot, state=replace(snapshot.state, failure="reap: KeyError"))
    await storage.save_executor(failed, interval=60, stopped=True)
    (problem,) = await problems(cli, "runs")
    assert f"worker {worker.id} lost one of its own loops (reap: KeyError)" in problem


async def die(storage):
    await moves.claim(storage, lease=1e-6)
    await storage.reap(Write("reaper"), 100, [])


async def test_an_activity_that_kills_its_process(cli, storage, db):
    (id,) = await moves.submit(storage, moves.new(max_attempts=3))
    await die(storage)
    assert await problems(cli, "runs") == []
    await die(storage)
    (problem,) = await problems(cli, "runs")
    assert f"'job' {id} may be killing its process" in problem
    await die(storage)
    (problem,) = await problems(cli, "runs")
    assert f"runnerq retry {id}" in problem
    await db.execute("UPDATE runnerq.activities SET finished_at = finished_at - interval '2 h'")
    await cli("doctor")


async def test_a_crowd_is_cut_short_and_a_long_history_is_not_read(cli, storage, db):
    await moves.submit(storage, *(moves.new("other") for _ in range(2000)))
    await moves.submit(storage, *(moves.new(max_attempts=1) for _ in range(25)))
    await die(storage)
    *shown, rest = await problems(cli, "runs")
    assert (len(shown), rest) == (10, "and 15 more of this kind")
    async with db.transaction():
        await db.execute("SELECT runnerq.troubled_runs('default', '1 h', 100, 10)")
        read = await db.fetchval(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
            " WHERE relnamespace = 'runnerq'::regnamespace"
        )
    assert read < 200


async def test_a_write_is_tried_and_leaves_no_row(cli, db):
    assert {"check": "write", "result": "ok"}.items() <= (await cli.json("doctor"))[1].items()
    assert await db.fetchval("SELECT pg_relation_size('runnerq.probes')") > 100_000
    await db.execute("VACUUM runnerq.probes")
    assert await db.fetchval("SELECT pg_relation_size('runnerq.probes')") == 0


@pytest.fixture(scope="module")
def server():
    with EmbeddedPostgres() as server:
        asyncio.run(PostgresStorage.migrate(server.dsn))
        yield server


async def test_a_missing_privilege(server):
    async with connected(server.dsn) as db:
        await db.execute(
            "CREATE ROLE app LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA runnerq TO app;"
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA runnerq TO app"
        )
        cli = Cli("postgresql://app:secret@" + server.dsn.rpartition("@")[2])
        await cli("doctor")
        await db.execute("REVOKE UPDATE ON runnerq.activities FROM app")
    (problem,) = await problems(cli, "write")
    assert "lacks a privilege on activities:" in problem


async def test_a_standby(server):
    server.stop()
    (signal := server._folder / "data" / "standby.signal").touch()
    server.start()
    try:
        (problem,) = await problems(Cli(server.dsn), "write")
    finally:
        server.stop()
        signal.unlink()
        server.start()
    assert "read-only" in problem


async def test_a_commit_that_waits_for_a_standby(monkeypatch):
    monkeypatch.setattr(writing, "PATIENCE", 0.3)
    with EmbeddedPostgres(settings={"synchronous_standby_names": "absent"}) as server:
        await PostgresStorage.migrate(f"{server.dsn}?options=-csynchronous_commit%3Dlocal")
        (problem,) = await problems(Cli(server.dsn), "write")
    assert "synchronous_standby_names" in problem
