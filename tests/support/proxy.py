"""A faulty network between a client and PostgreSQL."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.addresses import through_port

# Message types of PostgreSQL's wire protocol.
PARSE, BIND, QUERY, READY_FOR_QUERY = b"P", b"B", b"Q", b"Z"
# Sync, flush, query, password, copy done, copy failed, terminate: then the client waits.
ENDS_OF_REQUEST = b"SHQpcfX"
TLS_REQUEST = (8).to_bytes(4) + (80877103).to_bytes(4)


class Proxy:
    """Use as `async with Proxy(dsn) as proxy`, and connect to `proxy.dsn`, without TLS.

    `latency` is added to each round trip, in seconds, and may be changed at any time.
    `statements` has the SQL of every execution so far: take its length, or clear it.
    `accepted` counts the links so far.
    """

    def __init__(self, dsn, *, latency=0):
        self.latency = latency
        self.statements = []
        self.accepted = 0
        self._upstream = dsn
        self._links = set()
        self._traps = []
        self._refusing = False
        self._freezing_new_links = False

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._connected, "127.0.0.1", 0)
        self.dsn = through_port(self._upstream, self._listener.sockets[0].getsockname()[1])
        return self

    async def __aexit__(self, *exc_info):
        self.refuse()
        self._listener.close()
        self.cut()
        await asyncio.gather(*(link.task for link in self._links), return_exceptions=True)
        for _, swallowed in self._traps:
            swallowed.cancel()

    @property
    def open_links(self):
        return len(self._links)

    def freeze(self, *, new_links=True):
        """Let nothing through, not even a close, and tell neither side.

        With `new_links=False` only the open links go silent, as when a firewall forgets them.
        """
        self._freezing_new_links = new_links
        for link in self._links:
            link.flowing.clear()

    def thaw(self):
        """Deliver what was sent meanwhile, as TCP would. To lose it instead, `cut()` first."""
        self._freezing_new_links = False
        for link in self._links:
            link.flowing.set()

    def trickle(self, pause):
        """On the open links, pass on one message of a reply in each `pause` seconds."""
        for link in self._links:
            link.pause = pause

    def cut(self):
        """Close every link, at both ends."""
        for link in self._links:
            link.cut()

    def refuse(self):
        """Close each new link at once, until `accept()`."""
        self._refusing = True

    def accept(self):
        self._refusing = False

    def swallow_reply(self, matching):
        """Lose the reply to the next execution whose SQL or parameters contain these bytes.

        The server finishes the statement, and so commits it unless a transaction is open (then
        match b"COMMIT"). Its link is cut, and the returned future gives the statement's SQL.
        """
        swallowed = asyncio.get_running_loop().create_future()
        self._traps.append((matching, swallowed))
        return swallowed

    def _connected(self, reader, writer):
        if self._refusing:
            writer.transport.abort()
            return
        self.accepted += 1
        link = _Link(self, reader, writer)
        if not self._freezing_new_links:
            link.flowing.set()
        self._links.add(link)
        link.task.add_done_callback(lambda _: self._links.discard(link))

    def _spring_trap(self, sql, message):
        for trap in self._traps:
            matching, swallowed = trap
            if not swallowed.cancelled() and (matching in sql or matching in message):
                self._traps.remove(trap)
                return swallowed
        return None


class _Link:
    def __init__(self, proxy, reader, writer):
        self.flowing = asyncio.Event()
        self.pause = 0
        self._proxy = proxy
        self._from_client, self._to_client = reader, writer
        self._prepared = {}
        self._swallowed = self._swallowed_sql = None
        self.task = asyncio.create_task(self._run())

    def cut(self):
        self._to_client.transport.abort()
        self.task.cancel()

    async def _run(self):
        url = urlsplit(self._proxy._upstream)
        try:
            with suppress(OSError):
                await self._relay(*await asyncio.open_connection(url.hostname, url.port or 5432))
        finally:
            self._to_client.close()

    async def _relay(self, from_server, to_server):
        async def until_closed(pump):
            with suppress(OSError, asyncio.IncompleteReadError):
                await pump
            await self.flowing.wait()

        try:
            async with asyncio.TaskGroup() as group:
                pumps = [
                    group.create_task(until_closed(self._pass_requests(to_server))),
                    group.create_task(until_closed(self._pass_replies(from_server))),
                ]
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                for pump in pumps:
                    pump.cancel()
        finally:
            to_server.close()

    async def _pass_requests(self, to_server):
        startup = await _read_sized(self._from_client)
        if startup == TLS_REQUEST:
            await self._send(self._to_client, b"N")
            startup = await _read_sized(self._from_client)
        await self._send(to_server, startup)

        request = []
        while True:
            request.append(await _read_message(self._from_client))
            if request[-1][:1] in ENDS_OF_REQUEST:
                await asyncio.sleep(self._proxy.latency)
                await self.flowing.wait()
                for message in request:
                    self._inspect(message)
                await self._send(to_server, b"".join(request))
                request.clear()

    def _inspect(self, message):
        kind, strings = message[:1], message[5:].split(b"\0", 2)
        if kind == PARSE:  # the only time that a prepared statement's text is sent
            self._prepared[strings[0]] = strings[1]
        elif kind in (BIND, QUERY):
            sql = self._prepared.get(strings[1], b"") if kind == BIND else strings[0]
            self._proxy.statements.append(sql.decode())
            if not self._swallowed and (swallowed := self._proxy._spring_trap(sql, message)):
                self._swallowed, self._swallowed_sql = swallowed, sql.decode()

    async def _pass_replies(self, from_server):
        while True:
            message = await _read_message(from_server)
            if self.pause:
                await asyncio.sleep(self.pause)
            if self._swallowed is None:
                await self._send(self._to_client, message)
            elif message[:1] == READY_FOR_QUERY:
                if not self._swallowed.cancelled():
                    self._swallowed.set_result(self._swallowed_sql)
                return

    async def _send(self, writer, data):
        await self.flowing.wait()
        writer.write(data)
        await writer.drain()


async def _read_sized(reader):
    size = await reader.readexactly(4)
    return size + await reader.readexactly(int.from_bytes(size) - 4)


async def _read_message(reader):
    return await reader.readexactly(1) + await _read_sized(reader)
