"""URLs as libpq, other drivers and hosted providers write them."""

import asyncio
import secrets
from urllib.parse import urlsplit

import pytest

from runnerq import ConfigurationError, StorageError
from runnerq.postgres import PostgresStorage
from runnerq.postgres.link.address import Address
from runnerq.postgres.link.parameters import read_parameters
from runnerq.postgres.link.url import Url
from tests.postgres.link.test_connecting import SECRET, logging_in, refusal
from tests.support.programs import free_ports


async def ask(dsn, question):
    connection = await Address(dsn).connect()
    try:
        return await connection.fetchval(question)
    finally:
        connection.terminate()


@pytest.mark.parametrize(
    "form",
    [
        "{dsn}?channel_binding=prefer&gssencmode=disable&connect_timeout=10&sslsni=1&",
        "{dsn}?keepalives=1&keepalives_idle=30&client_encoding=auto&sslcompression=0",
        "{dsn}?schema=public&connection_limit=1&pool_timeout=0&connect_timeout=0",
        "{dsn}?pgbouncer=true&supa=base-pooler.x",
        "{dsn}?ssl=false&prepared_statement_cache_size=0",
        "{dsn}?target_session_attrs=read-write&load_balance_hosts=random",
        "{dsn}?target_session_attrs=prefer-standby",
        "postgres://{login}@/{name}?host=127.0.0.1:{port}&host=127.0.0.1:{closed}",
        "postgresql+psycopg://{login}@/{name}?host=127.0.0.1:{closed}&host=127.0.0.1:{port}",
        "postgresql://{login}@/{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}",
        "postgresql://{login}@127.0.0.1:{port}/{name}?port={port}&dbname={name}&user={user}",
        "postgresql://{login}@/{name}?host=127.0.0.1&port={closed}&port={port}",
        "postgresql://{login}@db.invalid:{port}/{name}?hostaddr=127.0.0.1",
        (
            "jdbc:postgresql://127.0.0.1:{port}/{name}?user={user}&password={password}"
            "&currentSchema=app&targetServerType=primary&tcpKeepAlive=true"
        ),
    ],
)
async def test_it_connects(form, dsn):
    url = urlsplit(dsn)
    written = form.format(
        dsn=dsn,
        user=url.username,
        password=url.password,
        login=f"{url.username}:{url.password}",
        name=url.path[1:],
        port=url.port,
        closed=free_ports(1)[0],
    )
    async with PostgresStorage.connect(written) as storage:
        assert await storage.list() == []
        assert url.password not in repr(storage)


@pytest.mark.parametrize(
    ("dsn", "hosts"),
    [
        ("postgresql://u@localhost/db?host=/cloudsql/p:r:i", "localhost /cloudsql/p:r:i"),
        ("postgresql://u@a/db?port=6543", "a a:6543"),
        ("postgresql://u@a/db?port=5432", "a:5432"),
        ("postgresql:///db?host=a:1&port=2", "a:2"),
        ("postgresql+pg8000://u@/db?unix_sock=/cloudsql/p:r:i/x", "/cloudsql/p:r:i/x"),
        ("postgresql://%2Fvar%2Frun:5433/db", "/var/run:5433"),
        ("postgresql://[::1]:5433,b/db", "[::1]:5433 b"),
        ("postgresql:///db?host=::1&host=b:2&port=1", "[::1]:1 b:2"),
    ],
)
def test_hosts(dsn, hosts):
    assert " ".join(map(str, read_parameters(dsn).hosts)) == hosts


@pytest.mark.parametrize(
    ("query", "setting", "value"),
    [
        ("", "application_name", "runnerq"),
        ("application_name=my%20shop&fallback_application_name=x", "application_name", "my shop"),
        ("ApplicationName=shop", "application_name", "shop"),
        ("fallback_application_name=shop", "application_name", "shop"),
        ("statement_timeout=7s", "statement_timeout", "7s"),
        ("TimeZone=UTC&app.tenant=Acme", "app.tenant", "Acme"),
        ("options=-c%20work_mem%3D9MB", "work_mem", "9MB"),
        ("options=-c+work_mem=9MB", "work_mem", "9MB"),
        ("pgbouncer=true", "lock_timeout", "0"),
    ],
)
async def test_settings_reach_the_server(query, setting, value, server_dsn):
    assert await ask(f"{server_dsn}?{query}", f"SHOW {setting}") == value


@pytest.mark.parametrize(
    "option",
    [
        "channel_binding=require",
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "requirepeer=postgres",
        "sslcertmode=require",
        "sslidentity=client.p12",
        "sslrootcert=system&sslmode=require",
        "connect_timeout=soon",
        "pgbouncer=maybe",
        "target_session_attrs=best",
    ],
)
async def test_what_cannot_be_met_is_refused_by_name(option, dsn):
    name = option.partition("=")[0]
    await refusal(PostgresStorage.connect(f"{dsn}?{option}"), ConfigurationError, name)


@pytest.mark.parametrize("option", ["ssl=require", "ssl=true&sslmode=disable", "requiressl=1"])
async def test_a_demand_for_tls_is_never_dropped(option, dsn):
    await refusal(PostgresStorage.connect(f"{dsn}?{option}"), StorageError, "offers none.*sslmode")


async def test_a_demand_in_the_environment_warns(server_dsn, monkeypatch):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.warns(UserWarning, match="PGCHANNELBINDING cannot be met"):
        assert await ask(server_dsn, "SELECT 1") == 1


@pytest.mark.parametrize(
    "option",
    ["host=/nowhere", "port=1", "dbname=shop", "database=shop", "user=x", "password=hush"],
)
async def test_a_query_that_contradicts_the_rest_gives_way_with_a_warning(option, dsn):
    name, _, value = option.partition("=")
    with pytest.warns(UserWarning, match=name) as warned:
        assert await ask(f"{dsn}?{option}", "SELECT current_database()") == urlsplit(dsn).path[1:]
    assert value not in str(warned[0].message)


async def test_of_two_readings_the_first_to_connect_is_kept(dsn, monkeypatch):
    url, (closed,) = urlsplit(dsn), free_ports(1)
    monkeypatch.setenv("PGPORT", str(closed))
    address = Address(f"{dsn.replace(f':{url.port}/', '/')}?port={url.port}")
    (await address.connect()).terminate()
    callers = []
    async with await asyncio.start_server(
        lambda _reader, writer: callers.append(writer.close()), "127.0.0.1", closed
    ):
        (await address.connect()).terminate()
    assert not callers

    monkeypatch.setenv("PGPORT", str(url.port))
    with pytest.warns(UserWarning, match="port"):
        assert await ask(f"{dsn.replace(f':{url.port}/', '/')}?port={closed}", "SELECT 1") == 1


async def test_a_misspelt_option_is_named(dsn):
    connecting = PostgresStorage.connect(f"{dsn}?ssl_mode=require")
    await refusal(connecting, StorageError, "dsn's options.*ssl_mode")


async def test_pgbouncer_in_the_url_is_the_flag(dsn):
    async with PostgresStorage.connect(f"{dsn}?pgbouncer=true") as storage:
        with pytest.raises(ConfigurationError, match="listen_dsn"):
            await anext(storage.subscribe("reader"))


async def test_brackets_in_a_password_and_an_at_in_a_user(server_dsn, db):
    role, password = f"runnerq_{secrets.token_hex(6)}@server", f"[{SECRET}]:+["
    await db.execute(f"""CREATE ROLE "{role}" LOGIN PASSWORD '{password}'""")
    try:
        assert await ask(logging_in(server_dsn, role, password), "SELECT current_user") == role
        placeholder = logging_in(server_dsn, role, f"[{SECRET}]")
        await refusal(Address(placeholder).connect(), StorageError, "square brackets")
    finally:
        await db.execute(f'DROP ROLE "{role}"')


async def test_a_service_and_the_environment_fill_the_gaps(server_dsn, tmp_path, monkeypatch):
    url = urlsplit(server_dsn)
    (tmp_path / "services").write_text(f"[shop]\nhost=127.0.0.1\nuser={url.username}\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    monkeypatch.setenv("PGPORT", str(url.port))
    monkeypatch.setenv("PGPASSWORD", url.password)
    assert await ask(f"postgresql://{url.path}?service=shop", "SELECT 1") == 1


def test_another_database_of_the_same_server():
    url = Url.parse("postgresql://u:[p]@a,b/old?dbname=old&sslmode=require")
    assert url.of_database("new") == "postgresql://u:[p]@a,b/new?sslmode=require"
