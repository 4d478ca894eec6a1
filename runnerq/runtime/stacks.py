"""Where a task or a thread is now. Frames come outermost first."""

import asyncio
import sys
import threading
import traceback
from types import FrameType
from typing import Any


def of_task(task: asyncio.Task[Any]) -> list[FrameType]:
    """The whole chain of awaits, of which `Task.get_stack` gives only the first."""
    frames = []
    awaiting: Any = task.get_coro()
    while frame := getattr(awaiting, "cr_frame", None) or getattr(awaiting, "gi_frame", None):
        frames.append(frame)
        awaiting = getattr(awaiting, "cr_await", None) or getattr(awaiting, "gi_yieldfrom", None)
    return frames


def of_thread(name: str) -> list[FrameType]:
    """Of the latest thread with this name, or none if there is no such thread."""
    innermost = sys._current_frames()
    for thread in reversed(threading.enumerate()):
        if thread.name == name and (top := innermost.get(thread.ident or 0)):
            return [frame for frame, _line in traceback.walk_stack(top)][::-1]
    return []
