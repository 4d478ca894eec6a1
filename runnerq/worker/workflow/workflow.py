"""The durable side of one run."""

import asyncio
from typing import Any

from runnerq.activities.handles import ActivityHandle
from runnerq.storage.messages import Standing
from runnerq.worker.run import Run
from runnerq.worker.workflow import results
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

    def can_await(self) -> bool:
        """Whether a handle's `result()` can be a wait of this run."""
        task = self.run.task
        return (
            task is not None
            and task.get_loop() is asyncio.get_running_loop()
            and not self.run.in_thread
        )

    async def await_result(self, handle: ActivityHandle[Any], timeout: float | None) -> Standing:
        return await results.one(self.journal, handle, timeout)
