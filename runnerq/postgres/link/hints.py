"""Hints between processes, by LISTEN and NOTIFY. They are for speed: polling covers any loss."""

import asyncio
import contextlib
import hashlib
import json
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from runnerq.errors import RunnerQError, StorageError
from runnerq.postgres.link.address import Connection
from runnerq.postgres.link.database import Database
from runnerq.postgres.link.statements import SQL
from runnerq.runtime.tasks import Bell, Tasks, pauses
from runnerq.storage.messages import HintListener, Topic

# NOTIFY takes a global lock at commit, so hints go apart from writes, and no closer than this.
SEND_GAP = 0.005
PROBE_INTERVAL = 5.0
MAX_PAYLOAD_BYTES = 7900
# Past this many activities it is cheaper for listeners to look at all that concern them.
MAX_IDS = 100

logger = logging.getLogger("runnerq")


class Hints:
    """Sends this process's hints, and hears the others' on one connection opened when needed."""

    def __init__(self, database: Database, queue: str, *, listen: bool) -> None:
        self.channel = f"runnerq_{hashlib.blake2b(queue.encode(), digest_size=16).hexdigest()}"
        self._database = database
        self._may_listen = listen
        self._probe_interval = min(PROBE_INTERVAL, database.timeout)
        self._sender_id = secrets.token_hex(6)
        self._listeners: dict[str, dict[object, HintListener]] = defaultdict(dict)
        self._outbox: dict[Topic, set[str] | None] = {}
        self._sending = False
        self._sender = Tasks()
        self._listening = Tasks()

    def watch(self, topic: Topic, listener: HintListener) -> Callable[[], None]:
        key = object()
        self._listeners[topic][key] = listener
        if self._may_listen and not self._listening.running:
            self._listening.start(self._listen())

        def unwatch() -> None:
            self._listeners[topic].pop(key, None)

        return unwatch

    def send(self, topic: Topic, keys: Collection[object] | None) -> None:
        """Tell this process now, and the others as soon as the last hint is far enough behind."""
        if keys is not None and not keys:
            return
        many = keys is None or (topic in ("finished", "cancel") and len(keys) > MAX_IDS)
        names = None if keys is None or many else set(map(str, keys))
        self._tell(topic, names)
        waiting = self._outbox.setdefault(topic, set())
        if waiting is None or names is None:
            self._outbox[topic] = None
        else:
            waiting |= names
        if not self._sending:
            self._sending = True
            self._sender.start(self._send_outbox())

    def payloads(
        self, topic: Topic, keys: Collection[str] | None, sender: str = ""
    ) -> Iterator[str]:
        payload = json.dumps([sender, topic, None if keys is None else list(keys)])
        if keys is None or len(payload) <= MAX_PAYLOAD_BYTES:
            yield payload
        else:
            listed = list(keys)
            yield from self.payloads(topic, listed[::2], sender)
            yield from self.payloads(topic, listed[1::2], sender)

    async def close(self) -> None:
        self._may_listen = False
        self._listening.cancel()
        await self._sender.wait(0.5)
        self._sender.cancel()
        await self._sender.wait(0.2)
        await self._listening.wait(0.5)

    async def _send_outbox(self) -> None:
        try:
            while self._outbox:
                outbox, self._outbox = self._outbox, {}
                payloads = [
                    payload
                    for topic, keys in outbox.items()
                    for payload in self.payloads(topic, keys, self._sender_id)
                ]
                with contextlib.suppress(StorageError):
                    await self._database.fetch("notify", self.channel, payloads)
                await asyncio.sleep(SEND_GAP)
        finally:
            self._sending = False

    def _tell(self, topic: str, keys: Collection[str] | None) -> None:
        for listener in list(self._listeners.get(topic, {}).values()):
            listener(keys)

    def _heard(self, _connection: object, _pid: int, _channel: str, payload: object) -> None:
        try:
            sender, topic, keys = json.loads(str(payload))
            if sender != self._sender_id:
                self._tell(topic, None if keys is None else set(keys))
        except (ValueError, TypeError):
            logger.debug("ignored a notification that is not a hint")

    async def _listen(self) -> None:
        waits, warned = pauses(), False
        while True:
            try:
                async with self._database.session() as connection:
                    await self._start_listening(connection)
                    waits, warned = pauses(), False
                    await self._probe_until_broken(connection)
            except RunnerQError as error:
                if not warned:
                    logger.warning("polling until LISTEN works again: %r", str(error))
                warned = True
            await asyncio.sleep(next(waits))

    async def _start_listening(self, connection: Connection) -> None:
        async with asyncio.timeout(self._database.timeout):
            await connection.add_listener(self.channel, self._heard)
        for topic in list(self._listeners):  # anything may have happened while nobody listened
            self._tell(topic, None)

    async def _probe_until_broken(self, connection: Connection) -> None:
        """A link that goes silent raises nothing by itself, so it has to be asked."""
        closed = Bell()
        connection.add_termination_listener(lambda _connection: closed.ring())
        while not await closed.wait(self._probe_interval):
            await connection.execute(SQL["ping"], timeout=self._probe_interval)
