"""Several hosts in one URL, of which one drops packets or is the wrong kind."""

import asyncio
import socket
from urllib.parse import urlsplit

import pytest

from runnerq import StorageUnavailableError
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from runnerq.postgres.link.address import Address
from tests.postgres.link.test_urls import ask
from tests.support.addresses import through_hosts


async def test_a_silent_host_is_paid_for_once(proxy, dsn):
    proxy.freeze()
    address = Address(through_hosts(proxy.dsn, dsn, query="connect_timeout=1"))
    for _ in range(3):
        (await address.connect()).terminate()
    assert proxy.accepted == 1


async def test_a_short_command_timeout_does_not_cut_off_the_second_host(proxy, dsn):
    both = through_hosts(proxy.dsn, dsn, query="connect_timeout=1.5")
    async with PostgresStorage.connect(both, command_timeout=1) as storage:
        proxy.freeze()
        with pytest.raises(StorageUnavailableError):
            await storage.list()
        assert await storage.list() == []


async def test_a_name_whose_first_address_is_silent(dsn, monkeypatch):
    port = urlsplit(dsn).port

    async def resolve(_host, port, **_options):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (f"127.0.0.{n}", port)) for n in (2, 1)]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", resolve)
    with socket.create_server(("127.0.0.2", port)):
        named = dsn.replace("127.0.0.1", "db.invalid") + "?connect_timeout=1"
        assert await ask(named, "SELECT 1") == 1


async def test_target_session_attrs(server_dsn):
    url = urlsplit(server_dsn)
    with EmbeddedPostgres(settings={"default_transaction_read_only": "on"}) as server:
        connection = await Address(server.dsn).connect()
        await connection.execute(
            f"BEGIN READ WRITE; ALTER ROLE postgres PASSWORD '{url.password}'; COMMIT"
        )
        connection.terminate()
        for kind, dsn in ("any", server.dsn), ("read-write", server_dsn):
            both = through_hosts(server.dsn, server_dsn, query=f"target_session_attrs={kind}")
            assert await ask(both, "SELECT inet_server_port()") == urlsplit(dsn).port
    with pytest.raises(StorageUnavailableError, match="target_session_attrs"):
        await Address(f"{server_dsn}?target_session_attrs=standby").connect()
