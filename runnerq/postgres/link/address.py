"""Where a database is, how to connect to it, and what its errors mean to a user."""

import asyncio
import ssl
from collections.abc import Awaitable
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

import asyncpg

from runnerq.errors import (
    ConfigurationError,
    SchemaError,
    StorageBusyError,
    StorageError,
    StorageUnavailableError,
)
from runnerq.runtime import forks

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

CONNECT_TIMEOUT = 5.0
CANCEL_DELAY = 0.05

# All that asyncpg raises for a refused statement, or for a link that broke under it.
DRIVER_ERRORS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
    EOFError,
)

# PgBouncer refuses these at start-up.
_SESSION_SETTINGS = {
    # Locking and then reading needs a new snapshot for each statement.
    "default_transaction_isolation": "read committed",
    # The server holds a write's locks until its reply is sent, which a frozen client can prevent.
    "tcp_user_timeout": "30000",
    # A statement that we give up goes on waiting for its lock, and those would fill the server.
    "lock_timeout": "8s",
}

_UNREACHABLE = (
    "cannot reach PostgreSQL at {name} ({text}): "
    "check that it is running, and the dsn's host and port"
)
_LOGIN = (
    "PostgreSQL at {name} refused the connection ({text}): "
    "check the dsn's user, password and database"
)
_HELD = (
    "another transaction holds an activity, an idempotency key or a table ({text}): "
    "look for an open transaction with `runnerq doctor`"
)
_POOLER = "{name} seems to be a PgBouncer: connect with pgbouncer=True"
# By the start of the SQLSTATE. Only an error after which nothing can have committed may be
# anything but a StorageUnavailableError.
_MEANINGS: list[tuple[tuple[str, ...], type[StorageError], str]] = [
    (("08", "57P", "58", "40003"), StorageUnavailableError, _UNREACHABLE),
    (
        ("53",),
        StorageUnavailableError,
        "PostgreSQL at {name} ran short ({text}): check its disk, memory and max_connections",
    ),
    (
        ("25006",),
        StorageUnavailableError,
        "PostgreSQL at {name} is read-only ({text}): point the dsn at the primary",
    ),
    (("40", "55P03"), StorageBusyError, _HELD),
    (
        ("57014",),
        StorageBusyError,
        "PostgreSQL cancelled a statement ({text}): check the role's statement_timeout",
    ),
    (("28", "3D"), StorageError, _LOGIN),
    (("26000", "42P05"), StorageError, _POOLER),
    (
        ("3F000", "42P01", "42883"),
        SchemaError,
        "RunnerQ's schema is incomplete ({text}): run `runnerq migrate`",
    ),
    (
        ("42501",),
        StorageError,
        "the dsn's user lacks a privilege at {name} ({text}): grant it, or connect as the owner",
    ),
    # The text of these quotes the value at fault, which may be a payload.
    (("22",), StorageError, "PostgreSQL cannot take one of a statement's values ({state} {kind})"),
    (("",), StorageError, "PostgreSQL refused a statement ({state}): {text}"),
]


class Address:
    """A dsn that is never shown with its password."""

    def __init__(self, dsn: str, *, pgbouncer: bool = False) -> None:
        expected = "dsn must be a URL such as postgresql://user:password@host:5432/database"
        try:
            url = urlsplit(dsn.strip())
        except (ValueError, AttributeError, TypeError):
            raise ConfigurationError(expected) from None
        # An SQLAlchemy URL names its driver, as in postgresql+asyncpg.
        if str(url.scheme).partition("+")[0] not in ("postgres", "postgresql"):
            raise ConfigurationError(expected)
        if (
            "@" in url.path + url.query.partition("=")[0] + url.fragment
            or url.netloc.count("@") > 1
        ):
            raise ConfigurationError(f"{expected}; percent-encode any / ? # or @ in the password")
        self._dsn = "postgresql:" + dsn.strip().partition(":")[2]
        self._password = unquote(url.password or "")
        self._pgbouncer = pgbouncer
        self.name = url.netloc.rpartition("@")[2] + url.path or "the default address"

    def __repr__(self) -> str:
        return f"Address({self.name!r})"

    async def connect(self) -> Connection:
        """Open a connection, or explain what stands in the way."""
        # asyncpg closes an expired statement with no timeout, so none may expire.
        options: dict[str, Any] = {"max_cached_statement_lifetime": 0}
        settings = {"application_name": "runnerq"}
        if self._pgbouncer:
            options["statement_cache_size"] = 0
        else:
            settings |= _SESSION_SETTINGS
        try:
            return await _cancelled_gently(
                asyncpg.connect(
                    self._dsn, timeout=CONNECT_TIMEOUT, server_settings=settings, **options
                )
            )
        except (ssl.SSLCertVerificationError, FileNotFoundError) as error:
            if isinstance(error, FileNotFoundError) and "ssl" not in self._dsn:
                raise self.explain(error) from None  # no server's socket is at that path
            raise StorageError(
                f"cannot set up TLS with {self.name} ({error}): check the dsn's ssl options"
            ) from None
        except (ValueError, OverflowError, IndexError):
            # The cause is dropped, because asyncpg quotes the part that it could not parse.
            raise ConfigurationError(
                "the dsn cannot be used: check its port, and its options such as sslmode"
            ) from None
        except DRIVER_ERRORS as error:
            raise self.explain(error) from None

    def explain(self, error: BaseException) -> StorageError:
        state: str = getattr(error, "sqlstate", None) or "08"
        # Only the first line: the details of a server's error can quote a payload.
        text = str(error).partition("\n")[0] or "no answer in time"
        # Masking a short password, or one that is also a word in plain view, would give it away.
        if len(self._password) > 3 and self._password not in self.name:
            text = text.replace(self._password, "***")
        kind, message = next((k, m) for states, k, m in _MEANINGS if state.startswith(states))
        if state == "08P01":  # PgBouncer gives all of its own errors this code
            if "unsupported startup parameter" in text:
                kind, message = StorageError, _POOLER
            elif "authentication failed" in text or "no such" in text:
                kind, message = StorageError, _LOGIN
        return kind(
            message.format(name=self.name, text=text, state=state, kind=type(error).__name__)
        )


async def _cancelled_gently(connect: Awaitable[Connection]) -> Connection:
    """Cancelled just as its socket opens, asyncpg makes asyncio log an error: let it get past."""
    connecting = asyncio.ensure_future(connect)
    try:
        await asyncio.wait([connecting])
    except asyncio.CancelledError:
        connecting.add_done_callback(_discard)
        try:
            await asyncio.wait([connecting], timeout=CANCEL_DELAY)
        finally:
            connecting.cancel()
        raise
    forks.withhold_socket_of(connecting.result()._transport)  # type: ignore[attr-defined]
    return connecting.result()


def _discard(connecting: "asyncio.Future[Connection]") -> None:
    if not connecting.cancelled() and not connecting.exception():
        connecting.result().terminate()
