"""Checking every row against the fold of its history, which is the truth."""

import itertools
import json
from collections.abc import AsyncGenerator
from dataclasses import fields
from datetime import datetime
from typing import Any
from uuid import UUID

from runnerq.data.failures import Failure
from runnerq.data.records import FAILED, ActivityRecord, Status, Verdict
from runnerq.events import ActivityContinued, ActivityStarted, UnknownEvent
from runnerq.postgres.arguments import SECONDS_FOR_A_TREE
from runnerq.postgres.calls import Calls
from runnerq.postgres.link.database import Row
from runnerq.postgres.rows import to_event
from runnerq.rules.fold import fold
from runnerq.rules.options import PRIORITIES
from runnerq.storage.messages import Write

PAGE = 500
_NULL_AT_FIRST = ("generation", "compensates", "ordered")
_FOLDED_FIELDS = [each.name for each in fields(ActivityRecord) if each.compare] + ["token"]


class Audit:
    """Safe beside live workers: each row is read in the same snapshot as its history."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def verdicts(self, repair: bool) -> AsyncGenerator[Verdict, None]:
        after = UUID(int=0)
        while rows := await self._calls.fetch(
            "audit_page", after, PAGE, extra_time=SECONDS_FOR_A_TREE
        ):
            for id, group in itertools.groupby(rows, key=lambda row: row["activity_id"]):
                yield await self._judge(id, list(group), repair)
            after = rows[-1]["activity_id"]

    async def _judge(self, id: UUID, rows: list[Row], repair: bool) -> Verdict:
        stored = json.loads(rows.pop(0)["detail"]) if rows[0]["name"] is None else None
        if not rows or (rows[0]["seq"] != 1 and rows[0]["name"] != ActivityContinued.name):
            return Verdict(id=id, result="skipped", reason="its history was trimmed")
        try:
            history = [to_event(row, self._calls.queue) for row in rows]
            if any(isinstance(event, UnknownEvent) for event in history):
                return Verdict(id=id, result="skipped", reason="it has an event of an unknown kind")
            folded = fold(history)
            row = _as_row(folded, rows)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return Verdict(id=id, result="broken", reason=f"its history does not fold: {error}")

        reason, differences = None, () if stored is None else _differences(folded, row, stored)
        if stored is None:
            completed = folded.status is Status.COMPLETED
            reason = "its row is missing" + (", and its result with it" if completed else "")
        elif not differences:
            return Verdict(id=id, result="ok")
        if repair:
            if (await self._calls.call("repair", Write(), json.dumps(row)))[0][0]:
                self._calls.hints.send("work", [folded.type])
                return Verdict(id=id, result="repaired", reason=reason, differences=differences)
            reason = "it changed during the repair: run it again"
        return Verdict(id=id, result="differs", reason=reason, differences=differences)


def _as_row(folded: ActivityRecord, history: list[Row]) -> dict[str, Any]:
    token = None
    if folded.status is Status.RUNNING:
        token = [row["token"] for row in history if row["name"] == ActivityStarted.name][-1]
    return folded.to_dict() | {"priority": PRIORITIES.index(folded.priority), "token": token}


def _differences(
    folded: ActivityRecord, expected: dict[str, Any], stored: dict[str, Any]
) -> tuple[str, ...]:
    def agrees(field: str) -> bool:
        value = getattr(folded, field, None)
        try:
            if isinstance(value, datetime):
                return datetime.fromisoformat(stored[field]) == value
            if isinstance(value, Failure):
                return Failure.from_dict(stored[field]) == value
        except (AttributeError, KeyError, TypeError, ValueError):
            return False  # a damaged row can hold anything
        if field in _NULL_AT_FIRST:
            return bool((stored[field] or 0) == expected[field])
        return bool(stored[field] == expected[field])

    differences = [field for field in _FOLDED_FIELDS if not agrees(field)]
    # When a lease ends is not in the history, but a run without one would never be reaped.
    if (stored["lease_expires_at"] is None) == (folded.status is Status.RUNNING):
        differences.append("lease_expires_at")
    # Nor is a place in line. With none it would run out of turn, and a stale one blocks others.
    lined = folded.ordered or folded.debounce is not None
    being_undone = lined and folded.status in FAILED and (stored["line_place"] or 0) < 0
    if (stored["line_place"] is not None) != (
        lined and not folded.finished_at
    ) and not being_undone:
        differences.append("line_place")
    return tuple(differences)
