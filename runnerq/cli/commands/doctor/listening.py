"""Whether notifications reach a listener."""

from __future__ import annotations

import asyncio
import secrets
import time
from typing import TYPE_CHECKING

from runnerq import ConfigurationError, StorageError
from runnerq.cli.base import shared
from runnerq.cli.commands.doctor.findings import PATIENCE, Finding
from runnerq.cli.terminal.text import span
from runnerq.runtime.tasks import Bell

if TYPE_CHECKING:
    from runnerq.postgres import PostgresStorage


async def listen(storage: PostgresStorage) -> list[Finding]:
    """Notify through the pool and listen in a session, as clients and workers do."""
    database = storage._calls.database
    slower = "workers find new work only by polling"
    if database.address.pgbouncer and not shared().listen_dsn:
        return [
            Finding("listen", "note", f"a pooler cannot carry it, so {slower}: see --listen-dsn")
        ]
    heard, channel = Bell(), f"runnerq_doctor_{secrets.token_hex(8)}"
    try:
        async with database.session() as listener:
            await asyncio.wait_for(
                listener.add_listener(channel, lambda *_: heard.ring()), PATIENCE
            )
            began = time.monotonic()
            await database.fetch("notify", channel, [""])
            came_back = await heard.wait(PATIENCE)
    except (StorageError, ConfigurationError) as error:
        return [Finding("listen", "problem", f"{error}. Until then, {slower}")]
    if not came_back:
        remedy = "--listen-dsn must be the same database, direct or by a pooler in session mode"
        return [Finding("listen", "problem", f"no notification came, so {slower}: {remedy}")]
    return [
        Finding("listen", "ok", f"a notification came back in {span(time.monotonic() - began)}")
    ]
