"""Whether notifications reach a listener."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from runnerq import ConfigurationError, StorageError
from runnerq.cli.base import shared
from runnerq.cli.commands.doctor.findings import PATIENCE, Finding
from runnerq.cli.terminal.text import span

if TYPE_CHECKING:
    from runnerq.postgres import PostgresStorage


async def listen(storage: PostgresStorage) -> list[Finding]:
    """Notify through the pool and listen on the direct address, as clients and workers do."""
    from runnerq.postgres.link.address import Address

    where = shared()
    slower = "workers find new work only by polling"
    if where.pgbouncer and not where.listen_dsn:
        return [
            Finding("listen", "note", f"a pooler cannot carry it, so {slower}: see --listen-dsn")
        ]
    try:
        listener = await Address(where.listen_dsn or where.required_dsn()).connect()
    except (StorageError, ConfigurationError) as error:
        return [Finding("listen", "problem", f"{error}. Until then, {slower}")]
    heard, channel = asyncio.Event(), f"runnerq_doctor_{listener.get_server_pid()}"
    try:
        async with asyncio.timeout(PATIENCE):
            await listener.add_listener(channel, lambda *_: heard.set())
            began = time.monotonic()
            await storage._calls.database.fetch("notify", channel, [""])
            await heard.wait()
    except TimeoutError:
        remedy = "--listen-dsn must be the same database, with no pooler in between"
        return [Finding("listen", "problem", f"no notification came, so {slower}: {remedy}")]
    finally:
        listener.terminate()
    return [
        Finding("listen", "ok", f"a notification came back in {span(time.monotonic() - began)}")
    ]
