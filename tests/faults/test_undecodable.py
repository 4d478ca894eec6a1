"""A reply that cannot be decoded belongs to a write that has committed."""

import asyncio
from uuid import uuid4

import pytest

from runnerq import ConfigurationError, RunnerQError, StorageError, activity, events
from runnerq.data.records import Progress
from runnerq.postgres import calls
from runnerq.storage.batching import Batcher
from runnerq.storage.messages import Beat


@activity
async def job(ctx) -> None: ...


@pytest.mark.parametrize("kind", [KeyError, ConfigurationError])
async def test_the_batch_is_not_sent_again(kind, client, storage, monkeypatch):
    decoded = []

    def broken(*arguments):
        decoded.append(arguments)
        raise kind("unexpected")

    monkeypatch.setattr(calls, "to_event", broken)
    client.on(events.ActivitySubmitted, lambda _event: None)
    errors = await asyncio.gather(*(client.submit(job) for _ in range(8)), return_exceptions=True)
    assert all("has committed" in str(each) for each in errors)
    assert not any(isinstance(each, RunnerQError) for each in errors)
    assert len(decoded) == 1
    assert len(await storage.list()) == 8


async def test_too_few_replies_leave_no_caller_waiting():
    async def send(_items, _alone):
        return []

    batcher = Batcher(send)
    replies = asyncio.gather(batcher.add(1), batcher.add(2), return_exceptions=True)
    assert [type(each) for each in await asyncio.wait_for(replies, 10)] == [ValueError] * 2


@pytest.mark.parametrize(
    "beat",
    [Beat("no id", 1), Beat(uuid4(), 2**70), Beat(uuid4(), 1, Progress(10**5000, None, None))],
    ids=["id", "token", "progress"],
)
async def test_what_cannot_be_encoded_is_an_ordinary_refusal(beat, storage):
    with pytest.raises(StorageError) as raised:
        await storage.heartbeat([beat], 60)
    assert type(raised.value) is StorageError
