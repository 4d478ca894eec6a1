"""The probe project's own `TestCase`s, as `manage.py test` runs them."""

import django
import pytest


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_the_client_and_drain(project, driver):
    project.variables["PROBE_DRIVER"] = driver
    assert "OK" in project.manage("test", "probe.cases.client", "probe.cases.draining")


@pytest.mark.skipif(django.VERSION < (6,), reason="`make test-django` runs it, on Django 6")
def test_the_contract_of_django_tasks(project):
    assert "OK" in project.manage("test", "chores.cases")
