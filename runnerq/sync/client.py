"""`SyncClient`: the async client behind blocking calls, for Django, Flask and scripts."""

from __future__ import annotations

import asyncio
import atexit
import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, overload
from uuid import UUID

from runnerq.activities.definition import Activity, In, Out, checked_activity
from runnerq.activities.handles import Out_co, current_run
from runnerq.activities.submission import input_list
from runnerq.client.client import CLOSE_PATIENCE, Client
from runnerq.client.schedules import Schedules
from runnerq.errors import ConfigurationError
from runnerq.rules import checks
from runnerq.rules.checks import Duration
from runnerq.rules.options import ActivityOptions
from runnerq.sync.loop_thread import LoopThread, closed_error, this_process

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def _blocking(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Value]],
) -> Callable[Concatenate[Any, Arguments], Value]:
    """The blocking form of an async method, with the same signature and docstring."""

    @functools.wraps(method)
    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        value: Value = self._call(lambda target: method(target, *args, **kwargs))
        return value

    return call


class SyncClient:
    """A `Client` for code that is not async. Threads may share it, and so may forked children.

    It connects at once, and again in each child that uses it. `settings` are further keywords for
    `PostgresStorage.connect`, such as `pool_size` or `pgbouncer`.
    """

    def __init__(
        self,
        dsn: str,
        queue: str = "default",
        *,
        plugins: Iterable[str] | None = None,
        **settings: Any,
    ) -> None:
        from runnerq.postgres import PostgresStorage

        if isinstance(plugins, Iterable) and not isinstance(plugins, str):
            plugins = list(plugins)  # each process reads them again
        self.schedules = SyncSchedules(self)
        self._observers: list[object] = []
        self._sessions: dict[tuple[int, int], _Session] = {}
        self._closed = False

        async def connect(cleanup: AsyncExitStack) -> Client:
            storage = await PostgresStorage.connect(dsn, queue, **settings)
            await cleanup.enter_async_context(storage)
            client = await cleanup.enter_async_context(Client(storage, plugins=plugins))
            for observer in self._observers:
                client.observe(observer)
            return client

        self._connect = connect
        atexit.register(self.close)
        try:
            self._call(lambda _client: asyncio.sleep(0))
        except BaseException:
            self.close()
            raise

    @overload
    def submit(
        self, activity: Activity[In, Out], input: In, **options: Unpack[ActivityOptions]
    ) -> SyncHandle[Out]: ...
    @overload
    def submit(
        self, activity: Activity[None, Out], **options: Unpack[ActivityOptions]
    ) -> SyncHandle[Out]: ...
    def submit(
        self, activity: Activity[Any, Out], input: Any = None, **options: Unpack[ActivityOptions]
    ) -> SyncHandle[Out]:
        """Store an activity, and return once it is committed."""
        _refuse_connection(options)
        handle = self._call(lambda client: client.submit(activity, input, **options))
        return SyncHandle(self, activity, handle.id, handle.created)

    def submit_many(
        self, activity: Activity[In, Out], inputs: Iterable[In], **options: Unpack[ActivityOptions]
    ) -> list[SyncHandle[Out]]:
        """Store one activity for each input, all or none. The handles are in the inputs' order."""
        _refuse_connection(options)
        listed = input_list(inputs)  # here, because a lazy query belongs to the caller's thread
        handles = self._call(lambda client: client.submit_many(activity, listed, **options))
        return [SyncHandle(self, activity, handle.id, handle.created) for handle in handles]

    def handle(self, activity: Activity[Any, Out], id: UUID | str) -> SyncHandle[Out]:
        """The handle of an activity that was submitted earlier, by any process."""
        return SyncHandle(self, checked_activity(activity), checks.activity_id(id), created=False)

    signal = _blocking(Client.signal)
    cancel = _blocking(Client.cancel)
    retry = _blocking(Client.retry)
    run_now = _blocking(Client.run_now)
    reschedule = _blocking(Client.reschedule)
    set_priority = _blocking(Client.set_priority)
    delete = _blocking(Client.delete)
    set_limit = _blocking(Client.set_limit)
    clear_limit = _blocking(Client.clear_limit)
    pause = _blocking(Client.pause)
    resume = _blocking(Client.resume)

    def observe(self, observer: object) -> None:
        """Add an observer. Its hooks run on the client's own thread, so they must not block."""

        async def add(client: Client) -> None:
            client.observe(observer)
            self._observers.append(observer)

        self._call(add)

    def close(self) -> None:
        """Finish the writes in flight, flush the observers and disconnect, in this process only."""
        self._session().close()
        self._closed = True
        atexit.unregister(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _call(self, work: Callable[[Client], Awaitable[Value]], *, writes: bool = True) -> Value:
        if self._closed:
            raise closed_error()
        return self._session().call(work, writes)

    def _session(self) -> _Session:
        # No lock, because a fork could leave it held: of two racing sessions, one is never started.
        process = this_process()
        return self._sessions.get(process) or self._sessions.setdefault(
            process, _Session(self._connect)
        )


class SyncHandle(Generic[Out_co]):
    """What a `SyncClient` returns. `created` is false if the idempotency key was taken."""

    __slots__ = ("_activity", "_client", "created", "id")

    def __init__(
        self, client: SyncClient, activity: Activity[Any, Out_co], id: UUID, created: bool
    ) -> None:
        self.id = id
        self.created = created
        self._activity = activity
        self._client = client

    def result(self, timeout: Duration | None = None) -> Out_co:
        """Block until there is a result. This never parks, even inside a handler.

        Raises `ActivityFailedError` if there will be none, and `TimeoutError` after `timeout`.
        """
        return self._client._call(
            lambda client: client.handle(self._activity, self.id).result(timeout), writes=False
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SyncHandle) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"SyncHandle({self._activity.name!r}, {self.id})"


class SyncSchedules:
    """`SyncClient.schedules`."""

    def __init__(self, client: SyncClient) -> None:
        self._client = client

    set = _blocking(Schedules.set)
    list = _blocking(Schedules.list)
    pause = _blocking(Schedules.pause)
    resume = _blocking(Schedules.resume)
    delete = _blocking(Schedules.delete)

    def trigger(self, name: str) -> SyncHandle[Any]:
        """Submit the schedule's activity now, paused or not. Its ticks are not affected."""
        handle = self._call(lambda schedules: schedules.trigger(name))
        return SyncHandle(self._client, handle._activity, handle.id, handle.created)

    def _call(self, work: Callable[[Schedules], Awaitable[Value]]) -> Value:
        return self._client._call(lambda client: work(client.schedules))


class _Session:
    """One process's thread, connections and async client."""

    def __init__(self, connect: Callable[[AsyncExitStack], Awaitable[Client]]) -> None:
        self._connect = connect
        self._thread = LoopThread()
        self._connecting = asyncio.Lock()
        self._cleanup = AsyncExitStack()
        self._client: Client | None = None
        self._writing: set[asyncio.Task[Any]] = set()

    def call(self, work: Callable[[Client], Awaitable[Value]], writes: bool) -> Value:
        async def run() -> Value:
            # A threaded handler's context names its run, which belongs to another loop.
            current_run.set(None)
            if writes and (task := asyncio.current_task()):
                self._writing.add(task)
                task.add_done_callback(self._writing.discard)
            return await work(self._client or await self._connected())

        return self._thread.call(run)

    def close(self) -> None:
        self._thread.stop(self._disconnect)

    async def _connected(self) -> Client:
        async with self._connecting:
            if self._client is None:
                async with AsyncExitStack() as cleanup:
                    self._client = await self._connect(cleanup)
                    self._cleanup = cleanup.pop_all()
        return self._client

    async def _disconnect(self) -> None:
        if self._writing:
            await asyncio.wait(self._writing, timeout=CLOSE_PATIENCE)
        await self._cleanup.aclose()


def _refuse_connection(options: ActivityOptions) -> None:
    if "connection" in options:
        raise ConfigurationError(
            "a SyncClient cannot join a transaction: submit after the commit, as with Django's "
            "transaction.on_commit, or use the async Client with connection="
        )
