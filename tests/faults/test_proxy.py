"""The fault tests prove nothing unless the proxy really causes the faults."""

import asyncio
import time

import asyncpg
import pytest

from runnerq.postgres.embedded import EmbeddedPostgres
from tests.support.proxy import Proxy

INSERT = "INSERT INTO notes VALUES ($1)"
LINK_LOST = (asyncpg.ConnectionDoesNotExistError, asyncpg.InterfaceError, ConnectionError)


@pytest.fixture(scope="module")
def server_dsn():
    with EmbeddedPostgres() as server:
        yield server.dsn


@pytest.fixture
async def connect():
    connections = []

    async def connect(dsn, **options):
        connections.append(await asyncpg.connect(dsn, **options))
        return connections[-1]

    yield connect
    for connection in connections:
        connection.terminate()


@pytest.fixture
async def direct(server_dsn, connect):
    connection = await connect(server_dsn)
    await connection.execute("DROP TABLE IF EXISTS notes; CREATE TABLE notes (note text)")
    return connection


@pytest.fixture
async def proxy(server_dsn):
    async with Proxy(server_dsn) as proxy:
        yield proxy


async def is_stuck(task):
    done, _ = await asyncio.wait([task], timeout=0.1)
    return not done


@pytest.mark.parametrize("cache_size", [0, 100])
@pytest.mark.parametrize("matching", [b"INTO notes", b"second"])
async def test_a_swallowed_reply_has_committed(proxy, direct, connect, matching, cache_size):
    connection = await connect(proxy.dsn, statement_cache_size=cache_size)
    await connection.execute(INSERT, "first")
    swallowed = proxy.swallow_reply(matching)
    assert await connection.fetchval("SELECT 1") == 1
    with pytest.raises(LINK_LOST):
        await connection.execute(INSERT, "second")
    assert await swallowed == INSERT
    assert await direct.fetchval("SELECT count(*) FROM notes") == 2

    await (await connect(proxy.dsn)).execute(INSERT, "second")
    assert proxy.statements == [INSERT, "SELECT 1", INSERT, INSERT]


async def test_the_reply_to_a_commit_can_be_swallowed(proxy, direct, connect):
    connection = await connect(proxy.dsn)
    swallowed = proxy.swallow_reply(b"COMMIT")
    with pytest.raises(LINK_LOST):
        async with connection.transaction():
            await connection.execute(INSERT, "x" * 1_000_000)
    await swallowed
    assert await direct.fetchval("SELECT length(note) FROM notes") == 1_000_000


async def test_a_frozen_network_is_silent_until_it_thaws(proxy, direct, connect):
    connection = await connect(proxy.dsn)
    proxy.freeze()
    insert = asyncio.create_task(connection.execute("INSERT INTO notes VALUES ('late')"))
    newcomer = asyncio.create_task(connect(proxy.dsn))
    assert await is_stuck(insert)
    assert await is_stuck(newcomer)
    assert await direct.fetchval("SELECT count(*) FROM notes") == 0
    proxy.thaw()
    assert await insert == "INSERT 0 1"
    assert await (await newcomer).fetchval("SELECT 1") == 1


async def test_a_frozen_link_hides_even_the_end_of_its_backend(proxy, direct, connect):
    connection = await connect(proxy.dsn)
    proxy.freeze(new_links=False)
    await direct.execute("SELECT pg_terminate_backend($1, 10000)", connection.get_server_pid())
    query = asyncio.create_task(connection.execute("SELECT 1"))
    assert await (await connect(proxy.dsn)).fetchval("SELECT 1") == 1
    assert await is_stuck(query)
    proxy.cut()
    with pytest.raises(LINK_LOST):
        await query


async def test_refusing_spares_open_links(proxy, connect):
    connection = await connect(proxy.dsn)
    proxy.refuse()
    with pytest.raises(LINK_LOST):
        await connect(proxy.dsn)
    assert await connection.fetchval("SELECT 1") == 1
    proxy.accept()
    assert await (await connect(proxy.dsn)).fetchval("SELECT 1") == 1


async def test_notifications_and_cancellations_pass(proxy, direct, connect):
    connection, heard = await connect(proxy.dsn), asyncio.Event()
    await connection.add_listener("hint", lambda *_: heard.set())
    await direct.execute("NOTIFY hint")
    await heard.wait()
    with pytest.raises(TimeoutError):
        await connection.execute("SELECT pg_sleep(600)", timeout=0.2)
    assert await connection.fetchval("SELECT 1") == 1


async def test_latency_delays_a_round_trip(proxy, connect):
    connection = await connect(proxy.dsn)
    proxy.latency = 0.1
    started = time.monotonic()
    await connection.execute("SELECT 1")
    assert time.monotonic() - started > 0.09
