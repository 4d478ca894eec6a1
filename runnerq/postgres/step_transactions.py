"""The transaction of an exactly-once step, on the handler's own connection."""

import json
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from runnerq.errors import ConfigurationError
from runnerq.events import ActivityEvent
from runnerq.postgres.calls import Calls
from runnerq.postgres.drivers import async_driver, sqlstate
from runnerq.postgres.rows import to_event
from runnerq.postgres.transactions import NO_SUCH_SCHEMA
from runnerq.storage.messages import Checkpoint, Recorded, Write

_ELSEWHERE = "connection must be to the queue's own database, where the checkpoint is stored"
_TRANSACTION_ENDED = "RQ010"
# How psycopg, psycopg2, Django and SQLAlchemy refuse to end a transaction from inside its block.
_DRIVERS_REFUSALS = (
    "forbidden within a Transaction context",
    "cannot be re-entered recursively",
    "forbidden when an 'atomic' block is active",
    "A transaction is already begun on this Session",
    "has already initialized a SQLAlchemy Transaction",
    "Can't operate on closed transaction inside context manager",
)


class PostgresStepTransaction:
    """See `StepTransaction` for what each of these promises."""

    def __init__(self, calls: Calls, connection: Any, executor_id: str) -> None:
        self._calls = calls
        self._driver = async_driver(connection)
        self._write = Write(executor_id)

    async def begin(self, id: UUID, idle_limit: float | None) -> None:
        driver = self._driver
        await driver.take_turn()
        if await driver.in_transaction():
            raise ConfigurationError(
                "connection already has an open transaction, and the step must begin its own: "
                "commit first (a read may have begun one), and call it outside any atomic block"
            )
        await driver.begin()
        if await driver.autocommits():
            raise ConfigurationError("connection cannot begin a transaction in AUTOCOMMIT mode")
        try:
            ((fault,),) = await driver.fetch("begin_step", self._calls.queue, id, idle_limit)
        except Exception as error:
            if sqlstate(error) == NO_SUCH_SCHEMA:
                raise ConfigurationError(_ELSEWHERE) from None
            raise
        if fault == "elsewhere":
            raise ConfigurationError(_ELSEWHERE)
        if fault:
            raise ConfigurationError(
                f"connection must be READ COMMITTED, not {fault.upper()}, where a heartbeat "
                "would make the checkpoint fail: lock the rows that the step reads, with FOR UPDATE"
            )

    async def record(self, checkpoint: Checkpoint, idle_limit: float) -> Recorded:
        await self._driver.flush()
        write, (id, token, step, duration) = self._write, checkpoint
        rows = await self._driver.fetch(
            "checkpoint_within",
            *(self._calls.queue, write.executor_id, write.id),
            *(id, token, step.name, step.result, duration, idle_limit),
        )
        *events, answer = (json.loads(row[0]) for row in rows)
        refused = {int(place): why for place, why in answer["detail"]["refused"].items()}
        return Recorded([self._event(each) for each in events], refused)

    async def commit(self) -> None:
        await self._driver.commit()

    async def roll_back(self) -> bool:
        try:
            await self._driver.roll_back()
            return not await self._driver.is_closed()
        except Exception:
            return False

    async def has_committed(self, id: UUID) -> bool:
        ((found,),) = await self._calls.call("has_committed", self._write, id)
        return bool(found)

    def was_ended_by(self, error: BaseException) -> bool:
        return sqlstate(error) == _TRANSACTION_ENDED or any(
            refusal in text
            for text in error.args[:1]
            if isinstance(text, str)
            for refusal in _DRIVERS_REFUSALS
        )

    def _event(self, reply: dict[str, Any]) -> ActivityEvent:
        for name in ("activity_id", "root_id", "parent_id"):
            reply[name] = reply[name] and UUID(reply[name])
        reply["at"] = datetime.fromisoformat(reply["at"]).astimezone(UTC)
        reply["duration"] = float(reply["duration"])
        reply["detail"] = json.dumps(reply["detail"])
        row: Any = tuple(reply.values())
        return to_event(row, self._calls.queue)
