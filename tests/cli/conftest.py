import asyncio
import functools
import json
import os
import re
import sys
from asyncio.subprocess import PIPE, STDOUT

import pytest
from click.testing import CliRunner

from runnerq.cli import main
from tests.support.processes import ROOT

ADDRESS = r"http://127\.0\.0\.1:\d+"


class Cli:
    """Runs the command in this process, on a thread, since it makes an event loop of its own."""

    def __init__(self, dsn):
        self._env = {name: None for name in os.environ if name.startswith("RUNNERQ_")}
        self._env["RUNNERQ_DSN"] = dsn

    async def __call__(self, *arguments, code=0, input=None, **env):
        result = await asyncio.to_thread(
            CliRunner().invoke,
            main,
            list(map(str, arguments)),
            input=input,
            env=self._env | env,
            catch_exceptions=False,
        )
        assert result.exit_code == code, result.output
        assert "Traceback" not in result.stderr
        return result

    async def json(self, *arguments, **settings):
        return json.loads((await self("--json", *arguments, **settings)).stdout)

    async def submit(self, *arguments):
        return (await self("submit", *arguments)).stdout.strip()


@pytest.fixture
def cli(dsn):
    return Cli(dsn)


@pytest.fixture
async def python(dsn):
    """Starts real processes, and ends them after the test."""
    processes = []
    env = {name: value for name, value in os.environ.items() if not name.startswith("RUNNERQ_")}

    async def start(*arguments, cwd=ROOT, **variables):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, *arguments),
            cwd=cwd,
            env=env | {"RUNNERQ_DSN": dsn} | variables,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate(b"")


@pytest.fixture
def start(python):
    return functools.partial(python, "-m", "runnerq")


async def said(process, pattern):
    seen = ""
    async for line in process.stdout:
        if found := re.search(pattern, line.decode()):
            return found[0]
        seen += line.decode()
    raise AssertionError(f"it ended without {pattern!r}:\n{seen}")
