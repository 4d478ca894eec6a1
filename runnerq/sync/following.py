"""Deriving a class's blocking methods from an async class, so that nobody writes them twice."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Collection
from typing import Any, Protocol, TypeVar

from runnerq.client.client import Client
from runnerq.runtime.arguments import lister
from runnerq.runtime.errands import Errands, Lent
from runnerq.sync.bridge import Bridge


class Follower(Protocol):
    """A blocking object. It looks up its async one at each call, since a fork replaces that."""

    _bridge: Bridge

    def _leader(self, client: Client) -> object: ...


FollowerClass = TypeVar("FollowerClass", bound=type[Follower])


def follows(
    leader: type, *, waits: Collection[str] = ()
) -> Callable[[FollowerClass], FollowerClass]:
    """Give a class the blocking form of each public method of `leader` that it does not define.

    Closing the client lets calls finish, but ends streams and the methods named in `waits`.
    """

    def decorate(follower: FollowerClass) -> FollowerClass:
        for name, method in inspect.getmembers(leader, inspect.isfunction):
            if not name.startswith("_") and name not in vars(follower):
                setattr(follower, name, _blocking(name, method, writes=name not in waits))
        return follower

    return decorate


@functools.singledispatch
def blocking_form(value: object, bridge: Bridge) -> object:
    """What a blocking caller gets in place of an async method's result."""
    return value


@blocking_form.register(list)
def _each(values: list[object], bridge: Bridge) -> object:
    return [blocking_form(value, bridge) for value in values]


@blocking_form.register(AsyncGenerator)
def _iterator(items: AsyncGenerator[object, None], bridge: Bridge) -> object:
    return bridge.session().iterate(items, lambda item: blocking_form(item, bridge))


def _blocking(name: str, method: Callable[..., Any], writes: bool) -> Callable[..., object]:
    joins_transactions = "connection" in inspect.signature(method).parameters
    listed = lister(method)

    @functools.wraps(method)
    def call(self: Follower, /, *args: Any, **kwargs: Any) -> object:
        errands = None
        if joins_transactions and kwargs.get("connection") is not None:
            errands = Errands()
            kwargs["connection"] = Lent(kwargs["connection"], errands)
        args, kwargs = listed(args, kwargs)

        async def work(client: Client) -> object:
            result = getattr(self._leader(client), name)(*args, **kwargs)
            return await result if inspect.iscoroutine(result) else result

        return blocking_form(self._bridge.call(work, writes=writes, errands=errands), self._bridge)

    return call
