import logging
import uuid
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.tasks import default_task_backend, signals, task_backends
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.test import TestCase, override_settings
from django.utils import timezone
from probe.activities import write

from chores import elsewhere
from chores.tasks import kinds
from chores.tasks.kinds import echo
from runnerq.django import Backend, aclient, client
from runnerq.django.testing import adrain, drain

logging.getLogger("django.tasks").addHandler(logging.NullHandler())


def finished(result, **settings):
    drain(raise_errors=False, **settings)
    result.refresh()
    return result


class Contract(TestCase):
    def setUp(self):
        self.heard = []
        for name in ("task_enqueued", "task_started", "task_finished"):

            def hear(sender, task_result, name=name, **_):
                self.heard.append((name, sender, task_result.status, task_result.attempts))

            getattr(signals, name).connect(hear, weak=False)
            self.addCleanup(getattr(signals, name).disconnect, hear)

    def test_a_result_through_its_life(self):
        result = echo.enqueue((1, b"two"), three={4: 5})
        assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
        assert (result.args, result.kwargs) == ([[1, "two"]], {"three": {"4": 5}})
        assert echo.get_result(result.id) == result
        assert finished(result).return_value == [[[1, "two"]], {"three": {"4": 5}}]
        assert (result.attempts, result.errors, result.backend) == (1, [], "default")
        assert result.enqueued_at <= result.started_at == result.last_attempted_at
        assert result.started_at <= result.finished_at
        assert self.heard == [
            ("task_enqueued", Backend, "READY", 0),
            ("task_started", Backend, "RUNNING", 1),
            ("task_finished", Backend, "SUCCESSFUL", 1),
        ]

    def test_it_rolls_back(self):
        with transaction.atomic():
            result = echo.enqueue()
            transaction.set_rollback(True)
        with pytest.raises(TaskResultDoesNotExist):
            result.refresh()

    def test_a_failure_has_one_attempt_and_its_class(self):
        with self.assertLogs("django.tasks", "ERROR") as logs:
            result = finished(kinds.fail.enqueue())
        (error,) = result.errors
        assert (result.status, result.attempts) == ("FAILED", 1)
        assert error.exception_class_path == "chores.tasks.kinds.Trouble.DeepError"
        assert error.traceback.endswith("DeepError: it broke\n")
        assert logs.records[0].exc_info[0] is kinds.Trouble.DeepError
        assert self.heard[-1] == ("task_finished", Backend, "FAILED", 1)

    def test_other_failures(self):
        assert finished(kinds.leave.enqueue()).errors[0].exception_class is SystemExit
        assert finished(kinds.unstorable.enqueue()).errors[0].exception_class is TypeError
        assert finished(kinds.hang.enqueue()).errors[0].exception_class is TimeoutError
        client.cancel((result := echo.enqueue()).id)
        assert finished(result).status == "FAILED"
        assert issubclass(result.errors[0].exception_class, BaseException)

    def test_options_allow_more_attempts(self):
        result = finished(kinds.third_time.enqueue())
        assert (result.status, result.attempts, result.finished_at) == ("READY", 1, None)
        finished(result, skip=3600)
        assert finished(result, skip=3600).return_value == [result.id, 2, "RUNNING"]
        assert [error.exception_class for error in result.errors] == [ValueError] * 2
        assert len(result.worker_ids) == 3
        assert result.started_at < result.last_attempted_at
        assert [each[0] for each in self.heard].count("task_finished") == 1

    def test_priorities_keep_their_numbers(self):
        numbers = [-100, -1, 0, 1, 99, 100]
        ids = [echo.using(priority=number).enqueue().id for number in numbers]
        assert [echo.get_result(id).task.priority for id in ids] == numbers
        levels = [async_to_sync(aclient.storage.get_activity)(id).priority for id in ids]
        assert levels == ["low", "low", "normal", "high", "high", "critical"]

    def test_run_after(self):
        moment = timezone.now() + timedelta(hours=1)
        result = finished(echo.using(run_after=moment).enqueue())
        assert (result.status, echo.get_result(result.id).task.run_after) == ("READY", moment)
        assert finished(result, skip=moment).status == "SUCCESSFUL"

    @override_settings(USE_TZ=False)
    def test_naive_times(self):
        result = finished(echo.using(run_after=timezone.now() + timedelta(hours=1)).enqueue())
        assert result.status == "READY"
        assert result.enqueued_at < finished(result, skip=3600).finished_at

    async def test_async_on_another_queue(self):
        result = await kinds.count_notes.aenqueue()
        await adrain()
        await result.arefresh()
        assert (result.return_value, result.task.queue_name) == (0, "reports")

    def test_a_task_may_be_in_any_module(self):
        assert finished(elsewhere.double.enqueue(21)).return_value == 42

    def test_refusals(self):
        for id in ("nonsense", uuid.uuid4(), client.submit(write, "no task").id):
            with pytest.raises(TaskResultDoesNotExist):
                default_task_backend.get_result(str(id))
        with pytest.raises(TaskResultMismatch):
            kinds.fail.get_result(echo.enqueue().id)
        with pytest.raises(TypeError):
            echo.enqueue(timezone.now())
        with pytest.raises(InvalidTask):
            echo.using(queue_name="unknown")

    @override_settings(
        TASKS={"default": {"BACKEND": "runnerq.django.Backend", "OPTIONS": {"retries": 2}}}
    )
    def test_a_wrong_option_fails_the_checks(self):
        (error,) = task_backends["default"].check()
        assert "'retries'" in error.msg
