"""Work that any worker does for the whole queue: reaping, retention and schedules."""

from runnerq.worker.upkeep.reaper import reap
from runnerq.worker.upkeep.retention import sweep
from runnerq.worker.upkeep.schedules import fire_schedules

__all__ = ["fire_schedules", "reap", "sweep"]
