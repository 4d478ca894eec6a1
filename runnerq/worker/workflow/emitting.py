"""`ctx.emit`. Each attempt of a step, and the handler itself, is one writer to a stream."""

import asyncio
import hashlib
import secrets
from collections import deque

from runnerq.errors import WorkflowError
from runnerq.events import ItemsEmitted
from runnerq.worker.workflow.journal import Journal

MAX_CHUNK_BYTES = 1024 * 1024


class Emitter:
    """The writers of one run."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._outside_steps: dict[str, _Writer] = {}

    async def emit(self, stream: str, data: str) -> None:
        journal = self._journal
        journal.check_open()
        step, strand = journal.performance, journal.strand
        if step is None and strand and not strand.has_to_itself(f"stream:{stream}"):
            raise WorkflowError(
                f"two branches emit to {stream!r}, in an order that a replay cannot repeat: "
                "emit inside steps, or give each branch a stream of its own"
            )
        writers = self._outside_steps if step is None else step.writers
        if stream not in writers:
            writers[stream] = _Writer(journal, stream, step.name if step else "")
        await writers[stream].write(data)


class _Writer:
    """Sends one chunk at a time, in order, while what comes next gathers behind it."""

    def __init__(self, journal: Journal, stream: str, step: str) -> None:
        self._journal = journal
        self._stream = stream
        self._step = step
        self._id = secrets.randbits(63)
        self._stored = 0
        # The digests of what earlier runs emitted here, and this one has yet to repeat.
        self._earlier: deque[bytes] = deque()
        replays = not step and journal.is_replay
        self._loading = (
            journal.gate.seen_through(asyncio.ensure_future(self._load())) if replays else None
        )
        self._gathering: list[str] | None = None
        self._gathered_bytes = 0
        self._last_chunk: asyncio.Future[None] | None = None

    async def write(self, data: str) -> None:
        if self._loading:
            await asyncio.shield(self._loading)
        if self._earlier:
            if self._earlier.popleft() == hashlib.sha256(data.encode()).digest():
                self._stored += 1
                return
            self._earlier.clear()
            self._id = secrets.randbits(63)
        await self._journal.begin_new_work()
        if self._gathering is None or self._gathered_bytes >= MAX_CHUNK_BYTES:
            self._gathering, self._gathered_bytes = [], 0
            self._last_chunk = asyncio.ensure_future(self._send(self._gathering, self._last_chunk))
        self._gathering.append(data)
        self._gathered_bytes += len(data)
        assert self._last_chunk is not None
        await self._journal.gate.seen_through(self._last_chunk)

    async def _load(self) -> None:
        journal = self._journal
        if emitted := await journal.recorder.load_emitted(journal.run.id, self._stream):
            self._id, self._earlier = emitted.writer, deque(emitted.digests)

    async def _send(self, chunk: list[str], before: asyncio.Future[None] | None) -> None:
        if before and not before.done():
            await asyncio.wait([before])
        if self._gathering is chunk:
            self._gathering = None
        request = {"stream": self._stream, "writer": self._id, "before": self._stored}
        answer = await self._journal.act("emit", self._step, request, f"[{','.join(chunk)}]")
        if answer.get("limit"):
            raise WorkflowError(
                f"stream {self._stream!r} has reached its limit of {answer['limit']:,} items: "
                "emit larger pieces, or begin a new generation with ctx.continue_as_new"
            )
        self._stored += len(chunk)
        run = self._journal.run
        run.executor.bus.publish(run.event(ItemsEmitted, stream=self._stream, count=len(chunk)))
