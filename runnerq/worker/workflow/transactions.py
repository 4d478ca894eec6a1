"""Steps whose effect and checkpoint commit together, on the handler's own connection."""

import asyncio
import logging
from typing import Any

from runnerq.errors import ConfigurationError, WorkflowError
from runnerq.storage.messages import Checkpoint, Step
from runnerq.worker.workflow.journal import Journal

logger = logging.getLogger("runnerq")


class Transaction:
    """One attempt of a step. Leaving the block without `commit` rolls it back."""

    def __init__(self, journal: Journal, name: str, connection: Any) -> None:
        # Whether the connection seems to be of no use for another attempt.
        self.broken = False
        self._journal = journal
        self._name = name
        self._connection = connection

    async def __aenter__(self) -> None:
        run = self._journal.run
        try:
            self._open = run.executor.storage.step_transaction(self._connection, run.executor.id)
        except ConfigurationError as error:
            raise WorkflowError(f"step {self._name!r}: {error}") from None
        try:
            await self._open.begin(run.id, run.claim.timeout)
        except BaseException as error:
            await self._roll_back()
            if isinstance(error, ConfigurationError):
                raise WorkflowError(f"step {self._name!r}: {error}") from None
            self.broken = True
            raise

    async def __aexit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        if error is None:
            return
        await self._roll_back()
        if self._open.was_ended_by(error):
            raise WorkflowError(
                f"step {self._name!r} committed or rolled back its connection, but its transaction "
                "must end with its checkpoint: leave that to ctx.run, or use a savepoint"
            ) from error

    async def commit(self, step: Step, duration: float) -> None:
        run = self._journal.run
        executor = run.executor
        checkpoint = Checkpoint(run.id, run.claim.token, step, duration)
        recorded = await self._open.record(checkpoint, executor.settings.lease)
        if recorded.refused:
            await self._roll_back()
            run.lose(recorded.refused[0])
            run.signal.raise_if_aborted()
        self._journal.checkpointed.add(self._name)
        try:
            await self._open.commit()
        except (Exception, asyncio.CancelledError) as error:
            # After an abort, it is for the next run to find out.
            if run.signal.aborted or not await self._has_committed():
                raise
            if isinstance(error, asyncio.CancelledError):
                executor.bus.publish_all(recorded.events)
                raise
            logger.warning(
                "step %r of %s has committed, although its commit raised %s",
                self._name,
                run.id,
                type(error).__name__,
            )
        executor.bus.publish_all(recorded.events)

    async def _has_committed(self) -> bool:
        run = self._journal.run
        await self._roll_back()
        committed = await run.executor.deliver(
            "checkpoint", lambda _write: self._open.has_committed(run.id), alone=True
        )
        if not committed:
            self._journal.checkpointed.remove(self._name)
        return committed

    async def _roll_back(self) -> None:
        self.broken |= not await self._open.roll_back()
