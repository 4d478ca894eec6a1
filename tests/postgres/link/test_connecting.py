"""What stands in the way of connecting is named with its remedy, and no secret is shown."""

import asyncio
import gc
import secrets
import socket
import traceback
from urllib.parse import urlsplit

import asyncpg
import pytest

from runnerq import (
    Client,
    ConfigurationError,
    SchemaError,
    StorageError,
    StorageUnavailableError,
    activity,
)
from runnerq.postgres import PostgresStorage
from runnerq.postgres.link import address
from runnerq.storage.messages import Outcome, Write
from tests.support.addresses import through_port
from tests.support.programs import free_ports
from tests.support.watching import eventually

SECRET = "correct-horse"
OPENERS = [PostgresStorage.connect, PostgresStorage.migrate]


def logging_in(dsn, user, password):
    url = urlsplit(dsn)
    return url._replace(netloc=f"{user}:{password}@{url.netloc.rpartition('@')[2]}").geturl()


async def refusal(call, kind, match):
    with pytest.raises(kind, match=match) as raised:
        await call
    assert SECRET not in "".join(traceback.format_exception(raised.value))


async def test_a_missing_schema(empty_dsn):
    await refusal(PostgresStorage.connect(empty_dsn), SchemaError, "is missing.*runnerq migrate")


async def test_an_older_and_a_newer_schema(dsn, db):
    await db.execute("DELETE FROM runnerq.migrations WHERE version > 1")
    await refusal(PostgresStorage.connect(dsn), SchemaError, "version 1, older.*runnerq migrate")
    await db.execute("INSERT INTO runnerq.migrations VALUES (1000)")
    for opener in OPENERS:
        await refusal(opener(dsn), SchemaError, "version 1000, newer.*upgrade runnerq")


@pytest.mark.parametrize("opener", OPENERS)
async def test_a_wrong_password_or_database(opener, server_dsn):
    remedy = "check the dsn's user, password and database"
    await refusal(opener(logging_in(server_dsn, "postgres", SECRET)), StorageError, remedy)
    absent = urlsplit(server_dsn)._replace(path="/absent").geturl()
    await refusal(opener(absent), StorageError, remedy)


@pytest.mark.parametrize("opener", OPENERS)
async def test_no_server(opener, server_dsn, tmp_path):
    (port,) = free_ports(1)
    for dsn in (
        logging_in(through_port(server_dsn, port), "postgres", SECRET),
        f"postgresql:///postgres?host={tmp_path}&password={SECRET}",
    ):
        await refusal(opener(dsn), StorageUnavailableError, "check that it is running")


async def test_a_server_that_never_answers(proxy, monkeypatch):
    monkeypatch.setattr(address, "CONNECT_TIMEOUT", 0.1)
    proxy.freeze()
    for opener in OPENERS:
        await refusal(opener(proxy.dsn), StorageUnavailableError, "no answer in time")


@pytest.mark.parametrize(
    "dsn",
    [
        "",
        None,
        "host=127.0.0.1 port={port} password={secret}",
        "mysql://user:{secret}@127.0.0.1:{port}/db",
        "postgresql://user:{secret}",
        "postgresql://user:{secret}/x@127.0.0.1:{port}/db",
        "postgresql://user:{secret}#x@127.0.0.1:{port}/db",
        "postgresql://user:x@{secret}@127.0.0.1:{port}/db",
        "postgresql://user:{secret}@[127.0.0.1:{port}/db",
        "postgresql://user:{secret}@127.0.0.1:{port}/db?application_name=a#b&sslmode=require",
        "postgresql://user:{secret}@127.0.0.1:99999/db",
        "postgresql://user@127.0.0.1:{port}/db?{secret}",
        "postgresql://user:{secret}@127.0.0.1:{port}/db?sslmode=maybe",
    ],
)
async def test_a_malformed_dsn(dsn):
    dsn = dsn and dsn.format(secret=SECRET, port=free_ports(1)[0])
    await refusal(PostgresStorage.connect(dsn), ConfigurationError, "dsn")


async def test_a_missing_certificate(server_dsn, tmp_path):
    dsn = f"{server_dsn}?sslmode=verify-full&sslrootcert={tmp_path}/absent.crt"
    await refusal(PostgresStorage.connect(dsn), StorageError, "check the dsn's ssl options")


async def test_a_dsn_as_people_write_it(dsn):
    written = " " + dsn.replace("postgresql:", "PostgreSQL+asyncpg:") + "\r\n"
    async with await PostgresStorage.connect(written) as storage:
        assert await storage.list() == []
        assert urlsplit(dsn).password not in repr(storage)


async def test_a_listen_dsn_that_does_not_work_is_logged(dsn, caplog):
    wrong = logging_in(dsn, "postgres", SECRET)
    async with await PostgresStorage.connect(dsn, listen_dsn=wrong) as storage:
        storage.watch("work", lambda _types: None)
        await eventually(lambda: "polling until LISTEN works again" in caplog.text)
    assert "password authentication failed" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("result", [f"{SECRET} is not JSON", f'"{SECRET}\ud800"'])
async def test_a_value_that_the_server_or_the_driver_refuses_is_not_quoted(result, storage):
    outcome = Outcome(secrets.token_hex(16), 1, 0.0, result)
    await refusal(storage.exchange(Write(), [outcome], [], 0, 1), StorageError, "values")
    assert await storage.list() == []


async def test_a_database_that_cannot_hold_all_text(server_dsn):
    name = f"runnerq_test_{secrets.token_hex(6)}"
    admin = await asyncpg.connect(server_dsn)
    await admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
    try:
        dsn = urlsplit(server_dsn)._replace(path=f"/{name}").geturl()
        for opener in OPENERS:
            await refusal(opener(dsn), ConfigurationError, "ENCODING 'UTF8'")
    finally:
        await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await admin.close()


async def test_a_connect_that_is_cancelled_at_any_point_logs_nothing(dsn, caplog):
    for passes in range(1, 10):
        connecting = asyncio.create_task(PostgresStorage.connect(dsn))
        for _ in range(passes):
            await asyncio.sleep(0)
        connecting.cancel()
        await asyncio.wait([connecting])
        assert connecting.cancelled()
    gc.collect()
    assert "connection_lost" not in caplog.text


async def test_a_cancelled_connect_has_closed_its_socket_when_it_ends():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        target = address.Address(f"postgresql://me@127.0.0.1:{silent.getsockname()[1]}/db")
        connecting = asyncio.create_task(target.connect())
        peer, _ = await loop.sock_accept(silent)
        with peer:
            await loop.sock_recv(peer, 1000)
            connecting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await connecting
            peer.settimeout(2)  # the loop stands still, as it does after a program's last await
            assert peer.recv(1000) == b""


async def test_a_closed_storage(dsn):
    storage = await PostgresStorage.connect(dsn)
    await storage.close()
    await storage.close()
    await refusal(storage.list(), StorageError, "the storage is closed")


async def test_connect_is_a_coroutine_and_a_context_manager(dsn):
    await (await asyncio.create_task(PostgresStorage.connect(dsn))).close()
    async with PostgresStorage.connect(dsn) as storage:
        assert await storage.list() == []
    with pytest.raises(StorageError, match="closed"):
        await storage.list()


async def test_a_storage_on_another_loop(storage):
    with pytest.raises(ConfigurationError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, storage.list())
    assert await storage.list() == []


async def test_migrating_needs_only_create_on_the_database(empty_dsn):
    role = f"runnerq_{secrets.token_hex(6)}"
    admin = await asyncpg.connect(empty_dsn)
    await admin.execute(f"""
        CREATE ROLE {role} LOGIN PASSWORD '{SECRET}';
        GRANT CREATE ON DATABASE {urlsplit(empty_dsn).path[1:]} TO {role}
    """)
    try:
        assert await PostgresStorage.migrate(logging_in(empty_dsn, role, SECRET))
    finally:
        await admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")
        await admin.close()


async def test_the_grants_in_the_manual_are_enough(dsn, db, start_worker):
    @activity
    async def modest(ctx) -> int:
        return await ctx.run("step", int, "7", returns=int)

    role = f"runnerq_{secrets.token_hex(6)}"
    await db.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{SECRET}'")
    try:
        limited = logging_in(dsn, role, SECRET)
        await refusal(PostgresStorage.connect(limited), StorageError, "lacks a privilege")
        await db.execute(f"""
            GRANT USAGE ON SCHEMA runnerq TO {role};
            GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA runnerq TO {role}
        """)
        async with await PostgresStorage.connect(limited) as storage:
            worker = await start_worker(modest, storage=storage)
            assert await (await Client(storage, plugins=[]).submit(modest)).result(30) == 7
            await worker.stop()
            assert await anext(storage.subscribe("reader"))
    finally:
        await db.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")
