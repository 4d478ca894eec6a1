"""The durable side of one run."""

import asyncio
from uuid import UUID

from runnerq.storage.messages import Standing
from runnerq.storage.protocol import QueueStorage
from runnerq.worker.run import Run
from runnerq.worker.workflow import waits
from runnerq.worker.workflow.journal import Journal
from runnerq.worker.workflow.recorder import Recorder


class Workflow:
    """Opens the journal at the first durable call, so that plain activities pay nothing for it."""

    __slots__ = ("_recorder", "opened", "run")

    def __init__(self, run: Run, recorder: Recorder) -> None:
        self.run = run
        self.opened: Journal | None = None
        self._recorder = recorder

    @property
    def journal(self) -> Journal:
        if self.opened is None:
            self.opened = Journal(self.run, self._recorder)
        return self.opened

    def can_await(self, storage: QueueStorage) -> bool:
        """Whether a handle's `result()` can be a durable wait of this run."""
        run = self.run
        return (
            storage.queue == run.executor.storage.queue
            and run.task is not None
            and run.task.get_loop() is asyncio.get_running_loop()
            and not run.in_thread
        )

    async def await_result(self, id: UUID, timeout: float | None) -> Standing:
        return await waits.result(self.journal, id, timeout)
