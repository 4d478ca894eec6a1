"""The sync classes follow the async ones, in their methods and in their types."""

import asyncio
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from runnerq import (
    Activity,
    ActivityHandle,
    Client,
    ConfigurationError,
    StorageError,
    SyncClient,
    SyncHandle,
)
from runnerq.sync import loop_thread
from runnerq.sync.following import follows
from tests.support.watching import PATIENCE
from tests.sync.stub import CLASSES, STUB, stub

Note = Activity("note", input=int)


class Shelf:
    """Has the kinds of method that a client or a handle may have."""

    def __init__(self, client, log):
        self._client = client
        self._log = log

    async def find(self, key: int | None, *, connection: Any = None) -> ActivityHandle[Any] | None:
        """Look for it."""
        return None if key is None else await self._client.submit(Note, key)

    async def echo(self, payload: Any, keys: Iterable[int] = ()) -> tuple[Any, Any]:
        return payload, keys

    async def stream(self, count: int, then: str = "end") -> AsyncIterator[ActivityHandle[Any]]:
        task = asyncio.current_task()
        try:
            for number in range(count):
                assert asyncio.current_task() is task
                self._log.put(number)
                yield await self._client.submit(Note, number)
            if then == "fail":
                raise LookupError("no more")
            if then == "wait":
                self._log.put("waiting")
                await asyncio.Event().wait()
        finally:
            await self._client.storage.list()  # cleaning up may take a while, and the database
            self._log.put("closed")


@follows(Shelf)
class SyncShelf:
    def __init__(self, sync):
        self._bridge = sync._bridge
        self._log = queue.Queue()

    def _leader(self, client):
        return Shelf(client, self._log)

    def logged(self, count):
        return [self._log.get(timeout=PATIENCE) for _ in range(count)]


@pytest.fixture
def shelf(sync):
    return SyncShelf(sync)


def public(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def parameters(method):
    listed = inspect.signature(method).parameters.values()
    return [(each.name, each.kind, each.default) for each in listed]


@pytest.mark.parametrize(("leader", "follower"), CLASSES.values(), ids=lambda kind: kind.__name__)
def test_neither_class_lacks_a_method_or_parameter_of_the_other(leader, follower):
    assert public(leader) == public(follower)
    for name in public(leader):
        if callable(method := getattr(leader, name)):
            blocking = getattr(follower, name)
            assert parameters(blocking) == parameters(method), name
            assert not inspect.iscoroutinefunction(blocking), name
            assert not inspect.isasyncgenfunction(blocking), name


def test_a_derived_method_has_its_signature_and_docstring():
    assert inspect.signature(SyncClient.cancel) == inspect.signature(Client.cancel)
    assert SyncClient.cancel.__doc__ == Client.cancel.__doc__


def test_the_stub_is_up_to_date():
    assert STUB.read_text("utf-8") == stub(), "run `make format`"


def test_the_stub_gives_new_methods_their_blocking_types():
    written = " ".join(stub({"ShelfMethods": (Shelf, SyncShelf)}).split())
    assert (
        "def find(self, key: int | None, *, connection: Any = None) -> SyncHandle[Any] | None: "
        '"""Look for it."""' in written
    )
    assert 'then: str = "end") -> Generator[SyncHandle[Any]]: ...' in written
    assert "from collections.abc import Generator, Iterable" in written


def test_a_new_method_gives_a_sync_handle_or_none(shelf):
    assert isinstance(shelf.find(1), SyncHandle)
    assert shelf.find(None) is None


def test_only_arguments_declared_iterable_are_listed(shelf):
    class Query:
        def __iter__(self):
            yield threading.current_thread()

    query = Query()
    assert shelf.echo(query, query) == (query, [threading.current_thread()])
    assert shelf.echo(keys=query, payload=query) == (query, [threading.current_thread()])


def test_an_async_generator_becomes_an_iterator(shelf):
    assert [type(item) for item in shelf.stream(3)] == [SyncHandle] * 3
    assert shelf.logged(4) == [0, 1, 2, "closed"]


def test_a_streams_error_comes_after_its_items(shelf):
    items = shelf.stream(1, then="fail")
    assert next(items).created
    with pytest.raises(LookupError, match="no more"):
        next(items)


def test_an_abandoned_stream_is_closed_and_was_not_read_ahead(shelf):
    for _ in shelf.stream(3):
        break
    assert shelf.logged(2) == [0, "closed"]


def test_a_stream_can_be_dropped_on_the_clients_own_thread(sync, shelf):
    held = [shelf.stream(3)]
    next(held[0])
    sync.on("activity_submitted", lambda _: held.clear())
    sync.submit(Note, 1)
    assert shelf.logged(2) == [0, "closed"]


def test_closing_the_client_ends_streams_and_lets_them_clean_up(sync, shelf, monkeypatch, caplog):
    monkeypatch.setattr("runnerq.sync.session.CLOSE_PATIENCE", None)  # waiting would never end
    resting, dropped = shelf.stream(3), shelf.stream(3)
    next(resting), next(dropped)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(list, shelf.stream(0, then="wait"))
        assert shelf.logged(3) == [0, 0, "waiting"]
        dropped.close()
        sync.close()
        assert isinstance(reading.exception(), StorageError)
    assert shelf.logged(3) == ["closed"] * 3
    with pytest.raises(StorageError, match="closed"):
        next(resting)
    assert not caplog.records


def test_a_child_is_refused_its_parents_stream(shelf, monkeypatch):
    items = shelf.stream(3)
    next(items)
    with monkeypatch.context() as as_after_a_fork:
        as_after_a_fork.setattr(loop_thread, "_ancestors", [1])
        with pytest.raises(ConfigurationError, match="open it again"):
            next(items)
