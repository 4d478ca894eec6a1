"""An early try of a write can be held up, and reach the database after a later one."""

import pytest

from runnerq import Activity, StorageError
from runnerq.storage.messages import Outcome, Write

Job = Activity("job", input=int, output=None)
TYPES = [Job.name]


async def test_a_claim_that_arrives_after_its_repeat_takes_nothing(storage, client):
    await client.submit_many(Job, range(3))
    repeat = Write("w", repeated=True)
    (claim,) = (await storage.exchange(repeat, [], TYPES, 1, 60)).claims
    await storage.exchange(
        Write("w"), [Outcome(claim.started.activity_id, claim.token, 0, "null")], TYPES, 0, 60
    )

    with pytest.raises(StorageError, match="after its own repeat"):
        await storage.exchange(Write("w", repeat.id), [], TYPES, 1, 60)
    assert (await storage.exchange(repeat, [], TYPES, 1, 60)).claims == []
    assert len(await storage.list(status="pending")) == 2
