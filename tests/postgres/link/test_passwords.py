"""`password=`, against a server that checks it."""

import asyncio
import contextlib
import re
import threading

import asyncpg
import pytest

from runnerq import (
    Activity,
    Client,
    ConfigurationError,
    StorageError,
    StorageUnavailableError,
    SyncClient,
)
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from tests.support.polling import poll

JOB = Activity("job")
SOON = {"timeout": 10, "what": "the read"}


@pytest.fixture(scope="module")
def server():
    with EmbeddedPostgres() as server:
        yield server.dsn


class Vault:
    """Holds the one password that the server takes. The URL's is wrong."""

    def __init__(self, server, admin):
        self.dsn = re.sub(r"postgres:\w+@", "app:stale@", server)
        self.password = ""
        self._admin = admin

    async def rotate(self):
        self.password += "s3cret/@%"
        await self._admin.execute(f"ALTER ROLE app PASSWORD '{self.password}'")
        await self._admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'app'"
        )

    def read(self):
        return f"{self.password}\n"

    async def fetch(self):
        return self.password


@pytest.fixture
async def vault(server):
    admin = await asyncpg.connect(server)
    with contextlib.suppress(asyncpg.DuplicateObjectError):
        await admin.execute("CREATE ROLE app LOGIN SUPERUSER")
    vault = Vault(server, admin)
    await vault.rotate()
    await PostgresStorage.migrate(vault.dsn, password=vault.read)
    yield vault
    await admin.close()


async def test_a_string_beats_the_dsn_and_is_never_shown(vault):
    async with PostgresStorage.connect(vault.dsn, password=vault.password) as storage:
        assert vault.password not in repr(storage)
    with pytest.raises(StorageError, match="refused the connection") as refusal:
        await PostgresStorage.connect(vault.dsn, password="hunter2")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("kind", ["read", "fetch"])
async def test_every_kind_of_connection_follows_a_rotation(vault, kind):
    settings = {"password": getattr(vault, kind), "listen_dsn": kind == "read" and vault.dsn}
    async with PostgresStorage.connect(vault.dsn, kind, **settings) as storage:
        listening = asyncio.Event()
        storage.watch("work", lambda _: listening.set())
        await listening.wait()
        listening.clear()
        await vault.rotate()
        await listening.wait()
        async with Client(storage) as client:
            handle = await client.submit(JOB)
        async with contextlib.aclosing(storage.subscribe("audit")) as batches:
            assert (await anext(batches))[0].activity_id == handle.id


async def test_a_sync_client_follows_a_rotation(vault):
    with SyncClient(vault.dsn, password=vault.read) as client:
        await vault.rotate()
        assert client.submit(JOB).created


async def test_a_function_that_fails_for_a_while_is_an_outage(vault):
    calls = []

    def unsteady():
        calls.append(None)
        if len(calls) in (2, 3):
            raise KeyError("hunter2")
        return vault.password

    async with PostgresStorage.connect(vault.dsn, password=unsteady) as storage:
        await vault.rotate()

        async def outcome():
            try:
                return await storage.limits()
            except StorageUnavailableError as error:
                return str(error)

        await poll(outcome, lambda seen: seen == "the password function raised KeyError", **SOON)
        await poll(outcome, lambda seen: seen == [], **SOON)


async def test_a_function_that_hangs_is_given_up(vault):
    released = threading.Event()
    with pytest.raises(StorageUnavailableError, match="did not return within connect_timeout"):
        await PostgresStorage.connect(f"{vault.dsn}?connect_timeout=1", password=released.wait)
    released.set()


@pytest.mark.parametrize("password", [b"hunter2", lambda: None])
async def test_what_is_no_string_is_refused(vault, password):
    with pytest.raises(ConfigurationError, match=r"a string.*not a (bytes|NoneType)$"):
        await PostgresStorage.connect(vault.dsn, password=password)
