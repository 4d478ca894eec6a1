"""The moves that the conformance tests are made of."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from runnerq.data.failures import Failure
from runnerq.data.ids import new_ids
from runnerq.data.records import Status
from runnerq.events import ActivityEvent, ActivityFailed, ActivityParked
from runnerq.rules.options import Options
from runnerq.storage.messages import (
    Act,
    Beat,
    Claim,
    Command,
    Ending,
    Exchanged,
    NewActivity,
    Outcome,
    Wait,
    Write,
)
from runnerq.storage.protocol import Storage

EXECUTOR = "conformance"
HOUR = 3600.0
PATIENCE = 30.0
FAILURE = Failure("ValueError", "no good")
FAILED = Ending(ActivityFailed, failure=FAILURE, cause="error", metadata={})


def new(type: str = "job", input: str = "null", *, depth: int = 0, **given: Any) -> NewActivity:
    options = Options().overridden(given)
    key = options.key_for(None)
    settings = options.to_json(depth, key)
    (id,) = new_ids(1)
    return NewActivity(id, type, input, settings, key, options.delay or 0, options.run_at)


def resent(write: Write) -> Write:
    """The same write, as it is sent after its reply was lost."""
    return Write(write.executor_id, write.id, repeated=True)


async def submit(storage: Storage, *activities: NewActivity) -> list[UUID]:
    return list((await storage.submit(Write(), activities)).ids)


async def claim(
    storage: Storage, most: int = 100, types: Sequence[str] = ("job",), lease: float = HOUR
) -> list[Claim]:
    return list((await storage.exchange(Write(EXECUTOR), [], types, most, lease)).claims)


async def running(storage: Storage, type: str = "job", lease: float = HOUR, **given: Any) -> Claim:
    await submit(storage, new(type, **given))
    (run,) = await claim(storage, 1, [type], lease)
    return run


async def claim_when_due(storage: Storage) -> Claim:
    async with asyncio.timeout(PATIENCE):
        while True:
            if claims := await claim(storage, 1):
                return claims[0]
            await asyncio.sleep(0.01)


async def end(
    storage: Storage, run: Claim, ending: Ending | None = None, result: str = "null"
) -> Exchanged:
    outcome = Outcome(id_of(run), run.token, 0.5, None if ending else result, ending)
    return await storage.exchange(Write(EXECUTOR), [outcome], [], 0, HOUR)


async def park(storage: Storage, run: Claim, *waits: str) -> Exchanged:
    return await end(storage, run, Ending(ActivityParked, waits=waits))


async def status(storage: Storage, id: UUID) -> Status:
    return (await storage.load_standings([id]))[id].status


async def send_signal(storage: Storage, id: UUID, name: str, payload: str) -> None:
    command = Command("signal", id, list(Status), name, payload)
    assert (await storage.command(Write(), command)).done


async def receive(storage: Storage, run: Claim, name: str) -> str | None:
    """The next message on the topic "inbox", or None if the wait stays open."""
    wait = Wait(id_of(run), run.token, name, "receive", topic="inbox")
    if not (await storage.try_waits(Write(EXECUTOR), [wait])).states[0].over:
        return None
    return (await storage.load_history(id_of(run), wait)).steps[name].result


def compensation(run: Claim, name: str) -> Act:
    """Of the type "undo", with its name as its input."""
    undoing = new("undo", depth=run.depth + 1)
    options = json.dumps(json.loads(undoing.options) | {"compensates": True})
    request = {"id": str(undoing.id), "type": undoing.type, "options": options}
    return Act(id_of(run), run.token, "compensate", name, request, json.dumps(name))


def id_of(run: Claim) -> UUID:
    return run.started.activity_id


def beat(run: Claim) -> Beat:
    return Beat(id_of(run), run.token)


def names(events: Iterable[ActivityEvent]) -> list[str]:
    return [event.name for event in events]
