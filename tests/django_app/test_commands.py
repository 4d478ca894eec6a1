"""`migrate`, `flush` and `runnerq`, from the command line."""

import json
import subprocess
import sys

import django
import pytest

from runnerq.postgres.schema import bundle, scripts
from runnerq.postgres.schema.bundle import FIRST_MIGRATIONS
from tests.django_app.conftest import eventually


def test_runnerq_itself_imports_neither_django_nor_psycopg():
    code = "import sys, runnerq, runnerq.cli, runnerq.postgres; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asgiref", "django", "psycopg", "psycopg2"} & set(loaded)


def test_migrate_applies_what_a_later_release_brings(project):
    assert "manage.py migrate" in project.manage(
        "shell", "-c", "from runnerq.django import client; client.pause()", code=1
    )
    project.manage("migrate")
    assert "No changes" in project.manage("makemigrations", "--check")
    # Django has recorded its migration, and RunnerQ's schema is that of an earlier release.
    project.value("DROP SCHEMA runnerq CASCADE")
    project.value(scripts.SQL["create_schema"])
    for version, migration in enumerate(bundle.current().migrations[:FIRST_MIGRATIONS], 1):
        project.value(migration.text + scripts.SQL["record_migration"].format(version=version))
    assert f"version {bundle.current().version}" in project.manage("migrate")
    assert "RunnerQ" not in project.manage("migrate")
    project.shell("client.submit(write, 'a')")

    project.manage("flush", input="no\n")
    assert project.value("SELECT count(*) FROM runnerq.activities") == 1
    project.manage("flush", input="yes\n")
    assert project.value("SELECT count(*) FROM runnerq.events") == 0
    assert project.manage("runnerq", "list", "--json").strip() in ("", "[]")


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("PROBE_DATABASE", {"ENGINE": "django.db.backends.sqlite3"}, "needs PostgreSQL"),
        ("PROBE_RUNNERQ", {"DSN": "x"}, "no key 'DSN'"),
    ],
)
def test_wrong_settings_are_named(project, variable, value, complaint):
    project.variables[variable] = json.dumps(value)
    assert complaint in project.manage("check", code=1)
    assert complaint in project.manage("runnerq", "worker", code=2)


def test_processes_serve_the_projects_database_and_queue(project):
    options = {"sslmode": "disable", "assume_role": "postgres", "options": "-c work_mem=8MB"}
    project.variables |= {
        "PROBE_DATABASE": json.dumps({"OPTIONS": options | {"server_side_binding": True}}),
        "PROBE_RUNNERQ": json.dumps({"QUEUE": "ours"}),
        "RUNNERQ_DSN": "not a DSN",
    }
    project.manage("migrate")
    project.start(
        *("runnerq", "worker", "--processes", "2", "--settings=settings"),
        ready=r"(?s)(serving [^\n]* on queue 'ours'.*){2}",
    )
    seen = project.shell(
        "handle = client.submit(chatter)\n"
        "for item in handle.stream('words'):\n"
        "    print(item.value)\n"
        "    item.value == 'one' and handle.signal('more')\n"
        "print(client.submit(awrite, 'three').result(30))"
    )
    assert seen.split() == ["one", "two", "three"]
    assert "chatter" in project.manage("runnerq", "list")
    project.manage("runnerq", "replay-check")


@pytest.mark.skipif(django.VERSION < (6,), reason="`make test-django` runs it, on Django 6")
def test_a_worker_runs_tasks_on_all_of_the_queues(project):
    project.manage("migrate")
    ids = project.shell(
        "from chores import elsewhere; from chores.tasks import kinds\n"
        "print(kinds.count_notes.enqueue().id, elsewhere.double.enqueue(4).id)\n"
        "print(kinds.fail.enqueue().id)"
    ).split()
    project.start("runnerq", "worker", ready="serving")
    eventually(lambda: project.value("SELECT count(finished_at) = 3 FROM runnerq.activities"))
    seen = project.shell(
        "from django.tasks import default_task_backend as backend\n"
        f"count, double, failed = map(backend.get_result, {ids})\n"
        "print(count.return_value, double.return_value, failed.errors[0].exception_class_path)"
    )
    assert seen == "0 8 chores.tasks.kinds.Trouble.DeepError"
