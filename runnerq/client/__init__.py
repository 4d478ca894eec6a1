"""The async client."""

from runnerq.client.client import Client

__all__ = ["Client"]
