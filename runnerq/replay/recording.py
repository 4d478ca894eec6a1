"""One activity's records, as they are read from the database or from an export."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ValidationError

from runnerq.data.failures import Failure
from runnerq.data.records import Status, StepKind
from runnerq.errors import ConfigurationError
from runnerq.postgres import PostgresStorage
from runnerq.postgres.arguments import SECONDS_FOR_A_TREE
from runnerq.storage.messages import History, Standing, Step

FORMAT = "runnerq-export-1"


def _is_json(text: str) -> str:
    json.loads(text, parse_int=str)
    return text


Payload = Annotated[str, AfterValidator(_is_json)] | None


class RecordedStep(BaseModel):
    """A checkpoint, or the count of a step's own attempts."""

    name: str
    kind: StepKind
    result: Payload
    failure: Failure | None


class OpenWait(BaseModel):
    """It is `parked` if the activity's last run ended by parking on it."""

    name: str
    kind: StepKind
    parked: bool


class Seen(BaseModel):
    """Another activity's outcome, as the handler saw it."""

    id: UUID
    status: Status
    result: Payload
    failure: Failure | None


class Child(BaseModel):
    """What a spawn submitted, with its result if it has completed."""

    id: UUID
    type: str
    result: Payload


class Recording(BaseModel):
    """`failed_before` names the calls that have ever failed, which a retry may have forgotten."""

    format: Literal["runnerq-export-1"]
    id: UUID
    queue: str
    type: str
    root_id: UUID
    parent_id: UUID | None
    depth: int
    attempt: int
    generation: int
    key: str | None = None
    metadata: dict[str, str]
    input: Payload
    steps: list[RecordedStep]
    waits: list[OpenWait]
    places: dict[str, int]
    seen: list[Seen]
    children: list[Child]
    failed_before: list[str]

    def history(self) -> History:
        return History(
            {
                each.name: Step(each.name, each.kind, each.result, each.failure)
                for each in self.steps
            },
            {each.id: Standing(each.status, each.result, each.failure) for each in self.seen},
            dict(self.places),
        )


async def load(storage: PostgresStorage, ids: Sequence[UUID]) -> list[Recording]:
    """Those of the activities that exist."""
    rows = await storage._calls.fetch("recordings", ids, extra_time=SECONDS_FOR_A_TREE)
    return [Recording.model_validate_json(row[0]) for row in rows]


def read(path: Path) -> Recording:
    def refusal(why: str) -> ConfigurationError:
        return ConfigurationError(f"{path} {why}: make one with `runnerq export ID --output FILE`")

    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise refusal(f"is damaged or is no export (not JSON, at line {error.lineno})") from None
    except (ValueError, RecursionError):
        raise refusal("is damaged or is no export (not JSON)") from None
    format = document.get("format") if isinstance(document, dict) else None
    if not str(format).startswith("runnerq-export-"):
        raise refusal("is not an export of RunnerQ's")
    if format != FORMAT:
        raise refusal("was exported by a release that this one cannot read")
    try:
        recording = Recording.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise refusal(f"is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']})") from None
    names = {each.name for each in recording.steps} | {each.name for each in recording.waits}
    if odd := names ^ recording.places.keys():
        raise refusal(f"is damaged ({min(odd)!r} needs both a record and a place)")
    return recording
