"""The demo as a new user meets it: installed away from the checkout, and stopped with Ctrl-C."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.jaeger import Jaeger
from tests.support.watching import eventually

ROOT = Path(__file__).parents[2]
RUNNERQ = str(Path(sys.executable).with_name("runnerq"))
TABLES = (
    "SELECT tablename FROM pg_tables WHERE schemaname = 'runnerq' "
    "AND tablename NOT IN ('migrations', 'upgrades', 'installation')"
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_whole_story(done):
    assert done.stderr == ""
    for line in (
        r"retry +checkout",
        r"timeout +send_receipt",
        r"dead letter send_receipt",
        r"ledger has 1 charge for it, and 41 for all 41 orders",
        r"runnerq_activities_completed_total",
        r"drained=True, remaining=0",
        r"(ada|grace) +stopped",
        r"activity_requeued",
    ):
        assert re.search(line, done.stdout), done.stdout


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_from_an_installed_copy(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = f"git+file://localhost{ROOT}"  # an older pip insists on a host
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv)
    requirement = f"runnerq[embedded] @ {url}"
    run(venv / "bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", requirement)
    assert_whole_story(run(venv / "bin/runnerq", "demo", cwd=tmp_path))


async def test_on_a_given_database_it_sends_traces_and_leaves_no_row(dsn, db):
    with Jaeger() as jaeger:
        env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.otlp_endpoint}
        assert_whole_story(run(RUNNERQ, "demo", "--dsn", dsn, env=env))
        async with httpx.AsyncClient(base_url=jaeger.ui_url, trust_env=False) as http:

            async def traced_steps():
                query = {"service": "runnerq-demo", "operation": "step charge"}
                return (await http.get("/api/traces", params=query)).json()["data"]

            assert await eventually(traced_steps)
    rows = {
        name: await db.fetchval(f"SELECT count(*) FROM runnerq.{name}")
        for (name,) in await db.fetch(TABLES)
    }
    assert set(rows.values()) == {0}, rows


async def test_serving_shows_the_console_until_ctrl_c():
    with subprocess.Popen(
        [RUNNERQ, "demo", "--serve"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as demo:
        try:
            url = next(line.split()[-1] for line in demo.stdout if "The console is at" in line)
            async with httpx.AsyncClient(trust_env=False) as http:

                async def shows_work():
                    return "send_receipt" in (await http.get(url)).text

                await eventually(shows_work)
        finally:
            demo.send_signal(signal.SIGINT)
        said, complained = demo.communicate(timeout=30)
    assert (demo.returncode, complained) == (0, "")
    assert "cleaned up" in said
