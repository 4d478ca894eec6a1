"""The probe project's own `TestCase`s, as `manage.py test` runs them."""

import django
import pytest


def test_the_client_and_drain(project):
    assert "OK" in project.manage("test", "probe.cases.client", "probe.cases.draining")


@pytest.mark.skipif(django.VERSION < (6,), reason="`make test-django` runs it, on Django 6")
def test_the_contract_of_django_tasks(project):
    assert "OK" in project.manage("test", "chores.cases")
