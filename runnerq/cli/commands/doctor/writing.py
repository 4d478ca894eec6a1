"""Whether the database takes a write."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from runnerq.cli.commands.doctor.findings import PATIENCE, Finding
from runnerq.cli.terminal.text import span

if TYPE_CHECKING:
    from runnerq.postgres import PostgresStorage


async def write(storage: PostgresStorage) -> list[Finding]:
    """Reads go on working on a full disk, on a standby, and while commits wait for a standby."""
    began = time.monotonic()
    try:
        async with asyncio.timeout(PATIENCE):
            ((refused,),) = await storage._calls.database.fetch("try_write")
    except TimeoutError:
        detail = (
            f"a write did not commit in {span(PATIENCE)}: check the disk, and that the standbys in "
            "synchronous_standby_names are up"
        )
        return [Finding("write", "problem", detail)]
    if refused:
        detail = (
            f"the dsn's user lacks a privilege on {', '.join(refused)}: grant it SELECT, INSERT, "
            "UPDATE and DELETE on all tables in the schema runnerq"
        )
        return [Finding("write", "problem", detail)]
    return [Finding("write", "ok", f"a write committed in {span(time.monotonic() - began)}")]
