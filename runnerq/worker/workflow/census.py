"""Which of the event loop's tasks each run has created. asyncio keeps no such record."""

import asyncio
import contextvars
import gc
import time
import weakref
from collections import defaultdict
from typing import Any, TypeAlias

from runnerq.activities.handles import current_run
from runnerq.worker.workflow.strands import current_step

AnyTask: TypeAlias = asyncio.Task[Any]

# A count looks at every task, so it rests this many times as long as it took.
REST = 10


class Census:
    """One count serves all the runs that are about to park."""

    def __init__(self) -> None:
        self._asked: list[tuple[object, asyncio.Future[set[AnyTask]]]] = []
        self._rested_at = 0.0
        self._strangers: weakref.WeakSet[AnyTask] = weakref.WeakSet()

    def tasks_of(self, run: object) -> asyncio.Future[set[AnyTask]]:
        """Those that a step created are the step's affair, and are left out."""
        loop = asyncio.get_running_loop()
        if not self._asked:
            rest = self._rested_at - time.monotonic()
            loop.call_later(rest if rest > 0.001 else 0, self._count, context=contextvars.Context())
        self._asked.append((run, answer := loop.create_future()))
        return answer

    def _count(self) -> None:
        began = time.thread_time()
        asked, self._asked = self._asked, []
        by_run: defaultdict[object, set[AnyTask]] = defaultdict(set)
        for task in asyncio.all_tasks():
            if task not in self._strangers:
                context = _context_of(task)
                if (workflow := context.get(current_run)) is None:
                    self._strangers.add(task)
                elif context.get(current_step) is None:
                    by_run[workflow.run].add(task)
        for run, answer in asked:
            if not answer.done():
                answer.set_result(by_run[run])
        self._rested_at = time.monotonic() + REST * (time.thread_time() - began)


def _context_of(task: AnyTask) -> contextvars.Context:
    if hasattr(task, "get_context"):
        context: contextvars.Context = task.get_context()
        return context
    # Python 3.11 has no accessor, but shows the garbage collector a task's own context first.
    held = [getattr(task, "_context", None), *gc.get_referents(task), contextvars.Context()]
    return next(each for each in held if isinstance(each, contextvars.Context))
