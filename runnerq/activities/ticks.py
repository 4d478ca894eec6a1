"""The activities that a schedule's ticks submit."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime

from runnerq.data.ids import new_ids
from runnerq.data.records import ScheduleRecord
from runnerq.storage.messages import NewActivity


def activities_for(
    schedule: ScheduleRecord, template: NewActivity, ticks: Sequence[datetime]
) -> list[NewActivity]:
    """One activity for each tick, which it names in its metadata."""
    options = json.loads(template.options)
    activities = []
    for id, tick in zip(new_ids(len(ticks)), ticks, strict=True):
        options["metadata"] |= {"schedule": schedule.name, "scheduled_at": tick.isoformat()}
        settings = json.dumps(options, ensure_ascii=False)
        activities.append(template._replace(id=id, options=settings, run_at=tick))
    return activities
