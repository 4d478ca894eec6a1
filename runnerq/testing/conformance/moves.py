"""The moves that the conformance tests are made of."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from runnerq.data.failures import Failure
from runnerq.data.ids import new_ids
from runnerq.data.records import Status
from runnerq.events import ActivityEvent, ActivityFailed, ActivityParked
from runnerq.rules.options import Options
from runnerq.storage.messages import (
    Beat,
    Claim,
    Command,
    Ending,
    Exchanged,
    NewActivity,
    Outcome,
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


def id_of(run: Claim) -> UUID:
    return run.started.activity_id


def beat(run: Claim) -> Beat:
    return Beat(id_of(run), run.token)


def names(events: Iterable[ActivityEvent]) -> list[str]:
    return [event.name for event in events]
