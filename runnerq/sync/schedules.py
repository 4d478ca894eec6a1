"""Schedules, for code that is not async."""

from runnerq.client.client import Client
from runnerq.client.schedules import Schedules
from runnerq.sync.bridge import Bridge
from runnerq.sync.following import follows
from runnerq.sync.methods import ScheduleMethods


@follows(Schedules)
class SyncSchedules(ScheduleMethods):
    """`SyncClient.schedules`."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def _leader(self, client: Client) -> Schedules:
        return client.schedules
