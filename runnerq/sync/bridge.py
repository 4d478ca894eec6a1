"""The way from blocking code to an async client, in whichever process the caller finds itself."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from runnerq.client.client import Client
from runnerq.runtime.errands import Errands
from runnerq.sync.loop_thread import Value, closed_error, this_process
from runnerq.sync.session import Connect, Session

Detach = Callable[[], None]
Attach = Callable[[Client], Detach | None]


class Bridge:
    """Keeps a session for each process, and gives each the same listeners and observers."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._sessions: dict[tuple[int, int], Session] = {}
        # With each is how to detach it, by process.
        self._attached: dict[Attach, dict[tuple[int, int], Detach | None]] = {}
        self._closed = False

    def call(
        self,
        work: Callable[[Client], Awaitable[Value]],
        *,
        writes: bool = True,
        errands: Errands | None = None,
    ) -> Value:
        if self._closed:
            raise closed_error()
        return self.session().call(work, writes, errands)

    def attach(self, attach: Attach) -> Detach:
        """Apply `attach` to this process's client, and to that of each child forked later."""

        async def add(client: Client) -> None:
            self._attached[attach] = {this_process(): attach(client)}

        def remove() -> None:
            if detach := self._attached.pop(attach, {}).get(this_process()):
                detach()

        self.call(add)
        return lambda: self.session().thread.run(remove)

    def close(self) -> None:
        self.session().close()
        self._closed = True

    def session(self) -> Session:
        # No lock, because a fork could leave it held: of two racing sessions, one is never started.
        process = this_process()
        return self._sessions.get(process) or self._sessions.setdefault(
            process, Session(self._connect_and_attach)
        )

    async def _connect_and_attach(self, cleanup: AsyncExitStack) -> Client:
        client = await self._connect(cleanup)
        for attach, detachers in self._attached.items():
            detachers[this_process()] = attach(client)
        return client
