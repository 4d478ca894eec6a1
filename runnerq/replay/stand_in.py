"""The storage of a rehearsal. It has one recording to read, and no database to write to."""

from collections.abc import Callable, Mapping, Sequence
from uuid import UUID

from runnerq.data.records import Status
from runnerq.errors import StorageError
from runnerq.replay.recording import Recording
from runnerq.storage.messages import (
    Act,
    Acted,
    Checkpoint,
    HintListener,
    History,
    Recorded,
    Standing,
    Topic,
    Wait,
    Write,
)


class StandIn:
    """The writes that a replay makes in passing, such as a patch's answer, are dropped."""

    max_payload_bytes = 1 << 30

    def __init__(self, recording: Recording) -> None:
        self.queue = recording.queue
        self._recording = recording

    def watch(self, topic: Topic, listener: HintListener) -> Callable[[], None]:
        return lambda: None

    async def load_inputs(self, ids: Sequence[UUID]) -> Mapping[UUID, str | None]:
        return {self._recording.id: self._recording.input}

    async def load_history(self, id: UUID, wait: Wait | None = None) -> History:
        return self._recording.history()

    async def load_standings(self, ids: Sequence[UUID]) -> Mapping[UUID, Standing]:
        return dict.fromkeys(ids, Standing(Status.PENDING, None, None))

    async def load_emitted(self, id: UUID, stream: str) -> None:
        return None

    async def checkpoint(self, write: Write, checkpoints: Sequence[Checkpoint]) -> Recorded:
        return Recorded((), {})

    async def perform_acts(self, write: Write, acts: Sequence[Act]) -> Acted:
        return Acted((), {}, [{} for _ in acts])

    async def read_stream(self, *arguments: object) -> None:
        raise NotRecordedError

    try_waits = spawn = send = command = read_stream


class NotRecordedError(StorageError):
    """The handler needs the database for something that no record answers."""
