"""The worker and its parts.

`worker` is the public face, and `service` runs and drains the parts. `dispatcher` claims for free
slots and writes outcomes; `run` is the state of one run, and `execution` calls its handler.
`heartbeats` and `upkeep` are the background loops, and `workflow` makes a handler durable.
"""

from runnerq.worker.abort import AbortSignal
from runnerq.worker.service import StopSummary
from runnerq.worker.settings import Retention
from runnerq.worker.worker import Worker
from runnerq.worker.workflow.blocking import SyncChildHandle
from runnerq.worker.workflow.context import ActivityContext

__all__ = [
    "AbortSignal",
    "ActivityContext",
    "Retention",
    "StopSummary",
    "SyncChildHandle",
    "Worker",
]
