import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase, override_settings

from probe.activities import awrite, family, write
from probe.models import Note
from runnerq import ActivityNotFoundError, ConfigurationError, DuplicateActivityError
from runnerq.django import aclient, client
from runnerq.django.testing import adrain, drain


def value(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]


def stored():
    return value("SELECT count(*) FROM runnerq.activities")


class InATransaction(TestCase):
    def test_it_reads_its_own_writes_and_opens_no_connection(self):
        handle = client.submit(write, "a", idempotency_key="a")
        assert handle.status() == "pending"
        assert client.find(write, "a") == handle
        assert (
            value(
                "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'runnerq' "
                "AND datname = current_database()"
            )
            == 0
        )

    def test_every_kind_of_write_rolls_back(self):
        kept = client.submit(write, "kept")
        with transaction.atomic():
            gone = client.submit(write, "gone")
            client.submit_many(write, ["b", "c"])
            client.set_priority(kept.id, "low")
            client.send(kept.id, "topic", 1)
            client.pause(write)
            client.schedules.set("nightly", write, "tick", cron="0 0 * * *")
            kept.cancel()
            transaction.set_rollback(True)
        with pytest.raises(ActivityNotFoundError):
            gone.status()
        assert client.schedules.list() == []
        assert drain() == 1
        assert kept.result() == "kept"

    def test_a_refusal_leaves_the_transaction_and_its_settings_alone(self):
        client.submit(write, "a", idempotency_key="a").cancel()
        with pytest.raises(DuplicateActivityError):
            client.submit(write, "a", idempotency_key="a", on_duplicate="no_reuse")
        assert value("SHOW lock_timeout") == "0"

    def test_waiting_for_what_no_worker_can_see_is_refused(self):
        with pytest.raises(ConfigurationError, match="drain"):
            client.submit(write, "a").result()
        with pytest.raises(ConfigurationError, match="drain"):
            next(client.submit(write, "a").stream("news"))

    def test_other_queues(self):
        with override_settings(RUNNERQ={"QUEUE": "mine"}):
            client.submit(write, "a")
        client.using("theirs").submit(write, "b")
        assert value("SELECT array_agg(queue ORDER BY queue) FROM runnerq.activities") == [
            "mine",
            "theirs",
        ]
        assert drain() == 2

    async def test_the_async_client_shares_the_connection(self):
        handle = await aclient.submit(awrite, "a")
        assert await handle.status() == "pending"
        assert await adrain() == 1
        assert await handle.result() == "a"
        assert await Note.objects.acount() == 1

    async def test_a_workflow_in_an_async_test(self):
        handle = await aclient.submit(family)
        await handle.signal("go", "on")
        await adrain()
        await adrain(skip=3600)
        assert await handle.result() == ["child", "on"]


class InAutocommit(TransactionTestCase):
    def test_threads_commit_and_roll_back_apart(self):
        def submit(number):
            with suppress(ZeroDivisionError), transaction.atomic():
                client.submit(write, str(number))
                assert 1 / (number % 2)
            connection.close()

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(submit, range(40)))
        drain()
        assert {note.text for note in Note.objects.all()} == set(map(str, range(1, 40, 2)))

    def test_flush_removes_the_work_and_the_skipped_time(self):
        client.submit(write, "a", delay=3600)
        client.pause(awrite)
        assert drain(skip=3600) == 1
        call_command("flush", interactive=False)
        assert stored() == value("SELECT count(*) FROM runnerq.limits") == 0
        assert value("SELECT runnerq.now() = statement_timestamp()")

    def test_the_cli_can_be_called_from_code(self):
        handle = client.submit(write, "a")
        call_command("runnerq", "list", "--json", stdout=(output := io.StringIO()))
        assert str(handle.id) in output.getvalue()
        with pytest.raises(CommandError):
            call_command("runnerq", "retry", str(handle.id))
