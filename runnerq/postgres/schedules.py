"""Storing schedules, and firing their ticks."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from uuid import UUID

from runnerq.data.records import ScheduleRecord
from runnerq.events import ActivityEvent
from runnerq.postgres.arguments import activity_columns, time_to_store
from runnerq.postgres.calls import Role
from runnerq.storage.messages import (
    NewActivity,
    Timetable,
    Write,
)


class ForSchedules(Role):
    """See `ScheduleStorage` for what each of these promises."""

    async def load_schedules(
        self, *, name: str | None = None, most: int | None = None
    ) -> Timetable:
        if most is None:
            rows = await self._calls.fetch("load_schedules", name)
        else:
            rows = await self._calls.fetch("load_next_schedules", most)
        entries = [
            (
                ScheduleRecord(**{each.name: row[each.name] for each in fields(ScheduleRecord)}),
                NewActivity(
                    UUID(int=0), row["activity_type"], row["input"], row["options"], None, 0, None
                ),
            )
            for row in rows
            if row["name"] is not None
        ]
        return Timetable(rows[0]["now"], entries)

    async def save_schedule(self, schedule: ScheduleRecord, activity: NewActivity) -> None:
        await self._calls.fetch(
            "save_schedule",
            schedule.name,
            activity.type,
            schedule.cron,
            schedule.timezone,
            schedule.catch_up,
            schedule.next_at,
            activity.input,
            activity.options,
        )
        self._calls.hints.send("schedules", [schedule.name])

    async def pause_schedule(self, name: str) -> bool:
        return bool(await self._calls.fetch("pause_schedule", name))

    async def resume_schedule(self, schedule: ScheduleRecord, next_at: datetime) -> bool:
        found = await self._calls.fetch(
            "resume_schedule", schedule.name, schedule.revision, next_at
        )
        self._calls.hints.send("schedules", [schedule.name])
        return bool(found)

    async def delete_schedule(self, name: str) -> bool:
        return bool(await self._calls.fetch("delete_schedule", name))

    async def fire_schedule(
        self,
        write: Write,
        schedule: ScheduleRecord,
        next_at: datetime,
        activities: Sequence[NewActivity],
    ) -> Sequence[ActivityEvent]:
        reply = await self._calls.write(
            "fire_schedule",
            write,
            *activity_columns(activities),
            schedule.name,
            schedule.revision,
            next_at,
            extra_time=time_to_store(activities),
        )
        return reply.events
