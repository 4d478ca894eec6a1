"""The blocking client."""

from runnerq.sync.client import SyncClient
from runnerq.sync.handles import SyncHandle

__all__ = ["SyncClient", "SyncHandle"]
