"""Deleting what has outlived its retention."""

import asyncio
import random

from runnerq.events import RetentionSwept
from runnerq.storage.messages import Bookmark
from runnerq.worker.executor import Executor
from runnerq.worker.settings import Retention


async def sweep(executor: Executor, retention: Retention) -> None:
    """Each sweep is one pass, in bounded batches. One that fails goes on at the next interval."""
    ages = (retention.completed or None, retention.failed or None, retention.events or None)
    bookmark = Bookmark()
    while any(ages):
        with executor.reporting("retention"):
            swept = await executor.storage.sweep(*ages, retention.batch_size, bookmark)
            if any(swept):
                executor.bus.publish(
                    RetentionSwept(
                        executor_id=executor.id, queue=executor.storage.queue, **swept._asdict()
                    )
                )
            if bookmark.place:
                continue
        await asyncio.sleep(retention.interval * random.uniform(0.9, 1))
