"""Making sure that a connection to `listen_dsn`, perhaps a pooler, has a session of its own."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from runnerq.errors import ConfigurationError
from runnerq.postgres.link.address import SESSION_SETTINGS, Address, Connection
from runnerq.postgres.link.statements import SQL
from runnerq.runtime.tasks import Bell

ECHO_WAIT = 1.0


async def prepare_session(
    connection: Connection,
    address: Address,
    fetch: Callable[..., Awaitable[object]],
    timeout: float,
) -> None:
    """`fetch` runs a statement on another connection to the same database."""
    backend = await connection.fetchval(SQL["backend_pid"], timeout=timeout)
    is_direct = backend == connection.get_server_pid()
    if not (is_direct or await _hears(connection, fetch, timeout)):
        raise ConfigurationError(
            f"listen_dsn ({address.name}) hears no notifications, so it is a pooler in transaction "
            "mode or another database: give the direct address, or a pooler in session mode"
        )
    names, values = zip(*SESSION_SETTINGS.items(), strict=True)
    await connection.execute(SQL["set_for_session"], names, values, timeout=timeout)


async def _hears(
    connection: Connection, fetch: Callable[..., Awaitable[object]], timeout: float
) -> bool:
    """A transaction pooler accepts LISTEN and session locks, and loses both without a word."""
    channel, echo = f"runnerq_echo_{secrets.token_hex(8)}", Bell()
    async with asyncio.timeout(timeout):
        await connection.add_listener(channel, lambda *_: echo.ring())
    await fetch("notify", channel, [""])
    if await echo.wait(ECHO_WAIT):
        return True
    # On a link that is only slow, the notification comes no later than this reply.
    await connection.execute(SQL["ping"], timeout=timeout)
    return await echo.wait(0)
