from unittest import mock

import pytest
from django.db import IntegrityError, transaction
from django.test import TestCase

from probe import activities
from probe.activities import write
from probe.models import Note
from runnerq import ActivityFailedError, ConfigurationError, activity
from runnerq.django import client
from runnerq.django.testing import drain


def notes():
    return sorted(Note.objects.values_list("text", flat=True))


class Drain(TestCase):
    def test_each_kind_of_handler_has_the_tests_connection(self):
        for each in (write, activities.awrite, activities.write_in_step):
            client.submit(each, each.name)
        assert drain() == 3
        assert notes() == ["awrite", "write", "write_in_step"]
        assert drain() == 0

    def test_a_workflow_goes_as_far_as_it_can(self):
        handle = client.submit(activities.family)
        drain()
        assert notes() == ["child", "cousin"]
        assert handle.latest("news") == "spawned"
        drain(skip=3600)
        assert handle.status() == "waiting"
        handle.signal("go", "on")
        drain()
        assert handle.result() == ["child", "on"]
        assert [item.value for item in handle.stream("news")] == ["spawned"]

    def test_the_first_failure_is_raised_and_spoils_nothing(self):
        handle = client.submit(activities.collide)
        client.submit(write, "later")
        with pytest.raises(IntegrityError):
            drain()
        assert notes() == ["attempt 1"]
        drain(skip=3600, raise_errors=False)
        assert notes() == ["attempt 1", "attempt 2", "later"]
        with pytest.raises(ActivityFailedError):
            handle.result()

    def test_a_handler_may_go_on_after_a_failed_statement(self):
        client.submit(activities.recover)
        drain()
        assert notes() == ["first", "recovered"]

    def test_a_handlers_callbacks_run_if_it_commits(self):
        client.submit(activities.with_callbacks)
        drain()
        assert notes() == ["committed"]

    def test_a_transaction_that_a_handler_leaves_open_is_lost(self):
        client.submit(activities.leave_transaction_open)
        client.submit(write, "next")
        assert drain() == 2
        assert notes() == ["next"]

    def test_the_tests_callbacks_run_once(self):
        transaction.on_commit(lambda: client.submit(write, "a"))
        assert (drain(), drain()) == (1, 0)
        with self.captureOnCommitCallbacks(execute=True):
            transaction.on_commit(lambda: client.submit(write, "b"))
        assert drain() == 1
        with self.captureOnCommitCallbacks(execute=True):
            transaction.on_commit(lambda: client.submit(write, "c"))
            assert drain() == 1
        assert drain() == 0

    def test_an_exactly_once_step(self):
        handle = client.submit(activities.exactly_once)
        assert (drain(), drain(skip=60)) == (1, 1)
        assert (handle.status(), notes()) == ("completed", ["once"])

    def test_schedules_fire(self):
        client.schedules.set("hourly", write, "tick", every=3600)
        assert (drain(), drain(skip=3600)) == (0, 1)

    def test_a_timeout(self):
        client.submit(activities.hang)
        with pytest.raises(TimeoutError):
            drain()

    def test_endless_work_ends_the_drain(self):
        client.submit(activities.restless)
        few = mock.patch("runnerq.django.testing.draining.MOST_RUNS", 5)
        with few, pytest.raises(ConfigurationError, match="never end"):
            drain()

    def test_work_that_no_worker_would_run(self):
        @activity
        def stray(ctx) -> str:
            return ctx.deps

        handle = client.submit(stray)
        with pytest.raises(ConfigurationError, match=r"'stray'.*activities\.py"):
            drain()
        drain(stray, deps="given")
        assert handle.result() == "given"


class WithAnotherDatabase(TestCase):
    databases = ("default", "other")

    def test_its_transactions_work_too(self):
        @activity
        def write_elsewhere(ctx) -> None:
            for text in ("kept", "dropped"):
                with transaction.atomic(using="other"):
                    Note.objects.using("other").create(text=text)
                    transaction.set_rollback(text == "dropped", using="other")

        client.submit(write_elsewhere)
        drain(write_elsewhere)
        assert Note.objects.using("other").get().text == "kept"


class WithClassData(TestCase):
    @classmethod
    def setUpTestData(cls):
        transaction.on_commit(lambda: client.submit(write, "shared"))

    def test_one(self):
        assert (drain(), drain()) == (1, 0)

    test_another = test_one
