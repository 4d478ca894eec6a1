"""An event loop on a thread of its own, which blocking code calls into and may fork beside."""

import asyncio
import concurrent.futures
import os
import selectors
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from runnerq.errors import ConfigurationError, StorageError, StorageUnavailableError
from runnerq.runtime.errands import Errands
from runnerq.runtime.warning import note_caller

Value = TypeVar("Value")

# How long a fork waits for a loop to come to rest. Only a blocked listener takes this long.
FORK_PATIENCE = 1.0

# A forked child never removes its parent's entries. If it finalised their connections, it would
# say goodbye to the server on sockets that the parent is still using.
_started: set["LoopThread"] = set()
_forking = threading.local()
_ancestors: list[int] = []


def this_process() -> tuple[int, int]:
    """The pid alone could be a dead ancestor's. The count alone misses a fork made from C."""
    return os.getpid(), len(_ancestors)


class LoopThread:
    """Starts with its first call. Each call runs in a copy of its caller's context."""

    def __init__(self) -> None:
        self._process = this_process()
        self._awake = threading.RLock()
        self._admission = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = False
        self._thread = threading.Thread(target=self._serve, name="runnerq-client", daemon=True)

    def call(
        self, work: Callable[[], Coroutine[Any, Any, Value]], errands: Errands | None = None
    ) -> Value:
        self._check_other_thread()
        note_caller()
        with self._admission:
            if self._stopping:
                raise closed_error()
            future = asyncio.run_coroutine_threadsafe(work(), self._loop or self._start())
        try:
            return errands.wait_for(future) if errands else future.result()
        except concurrent.futures.CancelledError:
            raise StorageUnavailableError(
                "the client was closed during this call; a write may have committed"
            ) from None
        finally:
            future.cancel()  # after Ctrl-C, nobody is waiting for it

    def run(self, function: Callable[[], None]) -> None:
        """Call a function while the loop rests, or from the loop itself. It may have stopped."""
        with self._awake:
            function()

    def soon(self, callback: Callable[[], None]) -> None:
        """Have the loop call back, if it still runs. This takes no lock, and does not wait."""
        if self._loop and self.in_this_process():
            with suppress(RuntimeError):  # it has closed
                self._loop.call_soon_threadsafe(callback)

    def in_this_process(self) -> bool:
        return self._process == this_process()

    def stop(self, last_work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Refuse further calls, do `last_work`, and cancel the calls that are left."""
        self._check_other_thread()
        with self._admission:
            loop, first, self._stopping = self._loop, not self._stopping, True
        if loop is None:
            return
        if first:
            try:
                asyncio.run_coroutine_threadsafe(last_work(), loop).result()
            finally:
                loop.call_soon_threadsafe(loop.stop)
        self._thread.join()

    def _check_other_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise ConfigurationError(
                "a SyncClient cannot be called from its own listeners, observers or key functions: "
                "it would wait for itself"
            )

    def _start(self) -> asyncio.AbstractEventLoop:
        self._loop = asyncio.SelectorEventLoop(_Resting(self._awake))
        _started.add(self)
        self._thread.start()
        return self._loop

    def _serve(self) -> None:
        loop = self._loop
        assert loop is not None
        with self._awake, asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()
        _started.discard(self)


def closed_error() -> StorageError:
    return StorageError("the client is closed: make a new one")


class _Resting(selectors.DefaultSelector):
    """Lets go of a lock while the loop has nothing to do."""

    def __init__(self, awake: "threading.RLock") -> None:
        super().__init__()
        self._awake = awake

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._awake.release()
        try:
            return super().select(timeout)
        finally:
            self._awake.acquire()


def _hold_loops() -> None:
    """A lock that a loop held at the fork, in OpenSSL or a plugin, would stay held in the child."""
    held = _forking.held = ExitStack()
    for each in list(_started):
        if each.in_this_process() and each._awake.acquire(timeout=FORK_PATIENCE):
            held.callback(each._awake.release)


def _release_loops() -> None:
    _forking.held.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_loops,
        after_in_parent=_release_loops,
        after_in_child=lambda: _ancestors.append(os.getppid()),
    )
