"""The durable side of one run."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from runnerq.activities.definition import Activity
from runnerq.activities.handles import ActivityHandle
from runnerq.activities.submission import NO_INPUT, input_codec
from runnerq.errors import WorkflowError
from runnerq.storage.messages import Message, Standing
from runnerq.worker.run import Run
from runnerq.worker.workflow import commands, messages, patches, results
from runnerq.worker.workflow.emitting import Emitter
from runnerq.worker.workflow.journal import Journal
from runnerq.worker.workflow.recorder import Recorder


class Workflow:
    """Opens the journal at the first durable call, so that plain activities pay nothing for it."""

    __slots__ = ("_emitter", "_recorder", "activity", "opened", "run")

    def __init__(self, run: Run, activity: Activity[Any, Any], recorder: Recorder) -> None:
        self.run = run
        self.activity = activity
        self._emitter: Emitter | None = None
        self.opened: Journal | None = None
        self._recorder = recorder

    @property
    def journal(self) -> Journal:
        if self.opened is None:
            self.opened = Journal(self.run, self._recorder)
        return self.opened

    @property
    def emitter(self) -> Emitter:
        self._emitter = self._emitter or Emitter(self.journal)
        return self._emitter

    def can_await(self) -> bool:
        """Whether a handle's `result()` can be a wait of this run."""
        task = self.run.task
        return (
            task is not None
            and task.get_loop() is asyncio.get_running_loop()
            and (not self.run.in_thread or self.run.blocked_thread() is not None)
        )

    async def await_result(self, handle: ActivityHandle[Any], timeout: float | None) -> Standing:
        return await results.one(self.journal, handle, timeout)

    def would_replay(self) -> bool:
        """Whether the current code runs again on a replay, and may record what it does."""
        return self.can_await() and not (self.run.handler_ended or self.journal.performance)

    async def once(self, label: str, command: Callable[[], Awaitable[Any]]) -> Any:
        return await commands.once(self.journal, label, command)

    async def send(self, handle: ActivityHandle[Any], message: Message) -> None:
        journal, label = self.journal, f"send:{handle.id}"
        if not await results.kept_elsewhere(journal, [handle]):
            await messages.send(journal, journal.next_name(label), handle.id, message)
            return
        # It cannot commit with its checkpoint, so a key makes its repeat harmless.
        key = message.key or self.idempotency_key(journal.next_name(f"key:{handle.id}"))
        keyed = message._replace(key=key)
        await self.once(label, lambda: handle._access.commands.send(handle.id, keyed))

    def idempotency_key(self, name: str) -> str:
        run = self.run
        return (
            f"{run.id}.{run.claim.generation}/{name}"
            if run.claim.generation
            else f"{run.id}/{name}"
        )

    async def continue_as_new(self, input: Any) -> NoReturn:
        journal = self.journal
        journal.check_open()
        if step := journal.performance:
            raise WorkflowError(
                f"step {step.name!r} called continue_as_new, which ends the whole run: "
                "return from the step, and call it in the handler"
            )
        await journal.check_not_undone()
        await journal.begin_new_work(patches.CONTINUE)
        limit = self.run.executor.storage.max_payload_bytes
        data = input_codec(self.activity, input).encode(
            None if input is NO_INPUT else input, f"the next input of {self.activity.name!r}", limit
        )
        raise journal.continue_with(None if input is NO_INPUT else data)
