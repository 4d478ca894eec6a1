"""What an open transaction would lose, or would wait for in vain."""

WAIT = """
import pytest
from django.db import transaction
from runnerq import ConfigurationError

for write_to in (
    lambda handle: handle.signal("more"),
    lambda handle: handle.send("more", 1),
    lambda handle: client.run_now(handle.id),
    lambda handle: client.submit(write, "b", key="k", debounce=60),
):
    handle = client.submit(write, "a", key="k", debounce=60)
    with transaction.atomic():
        with pytest.raises(TimeoutError):
            handle.result(0.01)
        write_to(handle)
        with pytest.raises(ConfigurationError, match="after the commit"):
            handle.result(1)
    handle.cancel()
"""

STEP = """
import pytest
from django.db import transaction
from runnerq import WorkflowError, activity
from runnerq.django.testing import drain

@activity
def in_a_block(ctx) -> None:
    with transaction.atomic():
        ctx.sync.emit("progress", 1)
        ctx.sync.run("write", lambda: Note.objects.create(text="lost").text)

client.submit(in_a_block)
with pytest.raises(WorkflowError, match="run.*atomic"):
    drain(in_a_block)
"""


def test_waiting_for_what_this_transaction_has_changed_is_refused(project):
    project.manage("migrate")
    project.shell(WAIT)


def test_a_durable_call_in_an_atomic_block_is_refused(project):
    project.manage("migrate")
    project.shell(STEP)
