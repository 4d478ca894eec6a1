"""The blocking client."""

from runnerq.sync.client import SyncClient, SyncHandle

__all__ = ["SyncClient", "SyncHandle"]
