"""A real earlier release, taken from the repository's history and run in processes of its own.

old = old_release("0.1.0")
await old.cli(empty_dsn, "migrate")
async with old.worker(dsn, "tests.compatibility.mixed_fleet"):
    id = await old.client(dsn, "return (await client.submit(Activity('echo'), 1)).id")

What those processes import, `tests.support.processes` included, may use only that release's API.
"""

import asyncio
import atexit
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from pathlib import Path

import pytest

from tests.support.processes import PATIENCE, ROOT, worker_process

COMMITS = {"0.1.0": "7be2143"}
PACKAGED = ["runnerq", "observers", "exporters", "dashboards", "pyproject.toml"]
# An editable install's finder would supply, from this checkout, any module that the release lacks.
SITECUSTOMIZE = """
import sys
sys.meta_path[:] = [f for f in sys.meta_path if not f.__module__.startswith("__editable__")]
sys.path[:] = [entry for entry in sys.path if not entry.startswith("__editable__")]
"""
CLIENT = """
import asyncio, json, sys
from uuid import UUID
from runnerq import *
from runnerq.postgres import PostgresStorage

async def snippet(client, storage, {parameters}):
{snippet}

async def main(dsn, values):
    async with await PostgresStorage.connect(dsn) as storage, Client(storage, plugins=[]) as client:
        print(json.dumps(await snippet(client, storage, **json.loads(values)), default=str))

asyncio.run(main(*sys.argv[1:]))
"""


class OldRelease:
    """Its code is in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        # The checkout comes second, for `tests`. The working directory is kept off the path.
        self._env = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "PYTHONSAFEPATH": "1"}

    def worker(self, dsn, module, *, env=None, **settings):
        """As `worker_process`."""
        return worker_process(dsn, module, env=self._env | (env or {}), **settings)

    async def client(self, dsn, snippet, **values):
        """Run the body of an async function, and return its result by way of JSON.

        It sees `client`, `storage`, `UUID`, runnerq's public names, and `values`, which go as JSON.
        """
        body = textwrap.indent(textwrap.dedent(snippet), "    ")
        program = CLIENT.format(parameters=", ".join(values), snippet=body)
        return json.loads(await self.python("-c", program, dsn, json.dumps(values, default=str)))

    async def cli(self, dsn, *arguments, code=0):
        """Run `runnerq`, and return what it printed."""
        return await self.python("-m", "runnerq", *arguments, "--dsn", dsn, code=code)

    async def python(self, *arguments, code=0):
        """Its stdout, or its stderr if it is expected to fail."""
        done = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, *arguments],
            env=os.environ | self._env,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stderr if code else done.stdout


@functools.cache
def old_release(version="0.1.0"):
    """Without the history the test is skipped, or fails in CI."""
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", COMMITS[version], *PACKAGED], cwd=ROOT, capture_output=True, check=False
    )
    if not archive or archive.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(
            f"This test needs git, and commit {COMMITS[version]} of the repository's history: "
            "use a full clone, or run `git fetch --unshallow`"
        )
    folder = Path(tempfile.mkdtemp(prefix=f"runnerq-{version}-"))
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    _declare_plugins(folder, version)
    return OldRelease(folder)


def _declare_plugins(folder, version):
    """Its own metadata hides the installed package's, which may name plugins that it lacks."""
    project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
    plugins = project["entry-points"]["runnerq.observers"]
    metadata = folder / f"runnerq-{version}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: runnerq\nVersion: {version}\n")
    lines = ["[runnerq.observers]", *(f"{name} = {target}" for name, target in plugins.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
