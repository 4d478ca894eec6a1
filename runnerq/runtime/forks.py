"""What a process that is forked beside a worker leaves behind: its signals, sockets and loop."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_shields: set[Callable[[], bool]] = set()
# By inode, because a descriptor's number is used again once it has been closed.
_withheld: dict[int, int] = {}


class _Fork(threading.local):
    """What the forking thread found just before the fork. The child goes on in that thread."""

    beside_worker = False
    handled: frozenset[int] = frozenset()
    blocked: frozenset[int] = frozenset()


_fork = _Fork()


def shield_until(ended: Callable[[], bool]) -> None:
    """Until then, a child starts with no stop handlers and none of the withheld sockets."""
    _shields.difference_update([each for each in _shields.copy() if each()])
    _shields.add(ended)


def withhold(descriptor: int) -> None:
    """Keep a socket from children, which would hold it open after the worker had died."""
    with contextlib.suppress(OSError):
        if inode := os.fstat(descriptor).st_ino:
            _withheld[descriptor] = inode


def withhold_socket_of(transport: asyncio.BaseTransport | None) -> None:
    if transport and not transport.is_closing():
        withhold(transport.get_extra_info("socket").fileno())


class _ChildrenEndHere:
    """A child that was forked in this block exits at its end, or it would go on as the worker."""

    is_in_a_child = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        if not self.is_in_a_child:
            return
        code = error.code if isinstance(error, SystemExit) else error
        try:
            if not isinstance(code, int | None):
                traceback.print_exception(error)
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code if isinstance(code, int) else int(code is not None))


# Every run enters it, so a process has one, and a fork replaces it. Read it from this module.
children_end_here = _ChildrenEndHere()


def _before() -> None:
    _fork.beside_worker = not all(ended() for ended in _shields.copy())
    handled: set[int] = set()
    # A pool for a worker's `deps` is forked on the loop, before that worker exists.
    if _fork.beside_worker or asyncio._get_running_loop():
        handled.update(filter(_is_handled_by_a_loop, signal.valid_signals()))
    if _fork.beside_worker:
        handled.update(each for each in _STOP_SIGNALS if callable(signal.getsignal(each)))
    _fork.handled = frozenset(handled)
    # A signal that comes right after the fork waits until the child can act on it.
    _fork.blocked = _fork.handled - signal.pthread_sigmask(signal.SIG_BLOCK, handled)


def _is_handled_by_a_loop(number: int) -> bool:
    handler = signal.getsignal(number)
    return getattr(handler, "__module__", None) == "asyncio.unix_events" or isinstance(
        getattr(handler, "__self__", None), asyncio.AbstractEventLoop
    )


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _fork.blocked)


def _in_child() -> None:
    global children_end_here  # noqa: PLW0603
    children_end_here.is_in_a_child = True
    children_end_here = _ChildrenEndHere()
    if _fork.beside_worker or _fork.handled:
        signal.set_wakeup_fd(-1)  # through it, the parent would take the child's signals as its own
    for number in _fork.handled:
        signal.signal(number, signal.SIG_DFL)
    _unblock()
    if signal.SIGINT in _fork.handled:  # last, since Python ignores what a fork hook raises
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if _fork.beside_worker:
        _let_go_of_sockets()
    _shields.clear()


def _let_go_of_sockets() -> None:
    """Each number stays taken, since the object that owns it may yet close it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor, inode in _withheld.items():
        with contextlib.suppress(OSError):
            if os.fstat(descriptor).st_ino == inode:
                os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_unblock, after_in_child=_in_child)
