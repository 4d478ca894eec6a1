"""Running plain functions in threads that cannot block exit."""

import asyncio
import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from runnerq.runtime import forks
from runnerq.runtime.errands import Errands, Outcome, hand_back, value_of

# As many as asyncio's own pool has in all.
THREADS_PER_OWNER = min(32, (os.cpu_count() or 1) + 4)


async def in_thread(
    function: Callable[..., Any], *arguments: Any, name: str, blocked: Errands | None = None
) -> Any:
    """Call a function in a daemon thread, so that one that never returns cannot block exit.

    A thread that is `blocked` on the caller is used in place of a new one.
    """
    ended: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    context = contextvars.copy_context()

    def work() -> None:
        value = failure = None
        try:
            with forks.children_end_here:
                value = context.run(function, *arguments)
        except BaseException as error:
            failure = error
        hand_back(ended, (value, failure))

    if blocked:
        blocked.post(work)
    else:
        threading.Thread(target=work, name=name, daemon=True).start()
    return value_of(await ended)


@dataclass(slots=True)
class _Lane:
    calls: deque[tuple[Future[Any], Callable[[], Any]]] = field(default_factory=deque)
    threads: int = 0


class ThreadsByOwner(ThreadPoolExecutor):
    """A loop's default executor, in which calls that hang hold up only those of the same `owner()`.

    It takes nothing from its base class, on which asyncio insists.
    """

    def __init__(self, owner: Callable[[], object]) -> None:
        super().__init__()
        self._owner = owner
        self._lanes: dict[object, _Lane] = {}
        self._lock = threading.Lock()

    def submit(self, fn: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        owner = self._owner()
        ended: Future[Any] = Future()
        with self._lock:
            lane = self._lanes.get(owner) or _Lane()
            if lane.threads < THREADS_PER_OWNER:
                threading.Thread(target=self._serve, args=(owner, lane), daemon=True).start()
                lane.threads += 1
            lane.calls.append((ended, functools.partial(fn, *arguments, **keywords)))
            self._lanes[owner] = lane
        return ended

    def _serve(self, owner: object, lane: _Lane) -> None:
        while True:
            with self._lock:
                if not lane.calls:
                    lane.threads -= 1
                    if not lane.threads:
                        del self._lanes[owner]
                    return
                ended, fn = lane.calls.popleft()
            if ended.set_running_or_notify_cancel():
                try:
                    ended.set_result(fn())
                except BaseException as error:
                    ended.set_exception(error)
