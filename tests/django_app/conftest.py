"""Django's settings are global, so each project runs in processes of its own, through manage.py."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

ROOT = Path(__file__).parents[2]


class Project:
    def __init__(self, folder, dsn, logs):
        url = urlsplit(dsn)
        self.dsn = dsn
        self.variables = {
            **os.environ,
            "PGHOST": url.hostname,
            "PGPORT": str(url.port),
            "PGUSER": url.username,
            "PGPASSWORD": url.password or "",
            "PGDATABASE": url.path[1:],
            "PYTHONUNBUFFERED": "1",
        }
        self._folder = folder
        self._logs = logs
        self._started = []

    def manage(self, *arguments, code=0, input=None):
        done = subprocess.run(
            [sys.executable, "manage.py", *arguments],
            cwd=self._folder,
            env=self.variables,
            input=input,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def shell(self, code):
        imports = "from runnerq.django import client; from probe.activities import *\n"
        return self.manage("shell", "-v0", "-c", imports + code).strip()

    def start(self, *arguments, ready):
        """Returns the match of `ready` in its output."""
        log = self._logs / f"{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "manage.py", *arguments],
                cwd=self._folder,
                env=self.variables,
                stdout=output,
                stderr=output,
            )
        self._started.append((process, log))

        def said():
            assert process.poll() is None, log.read_text()
            return re.search(ready, log.read_text())

        return eventually(said)

    def value(self, query):
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchone()[0] if cursor.description else None

    def close(self):
        for process, _ in self._started:
            process.terminate()
        for process, log in self._started:
            process.wait()
            print(log.read_text()[-5000:])


def eventually(ask, timeout=40):
    give_up_at = time.monotonic() + timeout
    while not (answer := ask()):
        assert time.monotonic() < give_up_at
        time.sleep(0.05)
    return answer


@pytest.fixture
def open_project(tmp_path):
    opened = []

    def open(dsn, folder="tests/django_app/project"):
        opened.append(Project(ROOT / folder, dsn, tmp_path))
        return opened[-1]

    yield open
    for project in opened:
        project.close()


@pytest.fixture
def project(empty_dsn, open_project):
    return open_project(empty_dsn)
