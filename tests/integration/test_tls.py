"""Against a real server with TLS, and certificates made for the occasion."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from runnerq import ConfigurationError, StorageError
from runnerq.postgres import PostgresStorage
from runnerq.postgres.embedded import EmbeddedPostgres
from runnerq.postgres.link.address import Address
from tests.faults.test_slow_statements import SLOW_HISTORY, load_history
from tests.postgres.link.test_urls import ask
from tests.support.programs import require

VERSION = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def certificates():
    with tempfile.TemporaryDirectory() as name:
        for owner in "server", "stranger":
            request = (
                f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={owner} "
                f"-addext subjectAltName=DNS:localhost -keyout {owner}.key -out {owner}.crt"
            )
            command = [require("openssl"), *request.split()]
            subprocess.run(command, cwd=name, check=True, capture_output=True)
        folder = Path(name)
        if os.geteuid() == 0:  # the server then runs as nobody
            for path in folder, *folder.iterdir():
                shutil.chown(path, "nobody")
        yield folder


@pytest.fixture(scope="module")
def server(certificates):
    settings = {
        "ssl": "on",
        "ssl_cert_file": f"{certificates}/server.crt",
        "ssl_key_file": f"{certificates}/server.key",
        "ssl_ca_file": f"{certificates}/stranger.crt",
    }
    # The bundled binaries are built without TLS.
    with EmbeddedPostgres(settings=settings, bindir=Path(require("pg_ctl")).resolve().parent) as it:
        yield it


@pytest.fixture
def url(server, certificates, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(query, host="localhost"):
        return f"{server.dsn.replace('127.0.0.1', host)}?{query.format(certificates)}"

    return make


@pytest.mark.parametrize(
    ("query", "host"),
    [
        ("", "127.0.0.1"),
        ("ssl=require", "127.0.0.1"),
        ("ssl=true", "127.0.0.1"),
        ("sslmode=no-verify", "127.0.0.1"),
        ("sslmode=require&channel_binding=prefer", "127.0.0.1"),
        ("sslmode=verify-ca&sslrootcert={}/server.crt", "127.0.0.1"),
        ("sslmode=verify-full&sslrootcert={}/server.crt", "localhost"),
        ("sslmode=verify-full&sslrootcert={}/server.crt&hostaddr=127.0.0.1", "localhost"),
    ],
)
async def test_it_is_encrypted(query, host, url):
    assert await ask(url(query, host), VERSION) == "TLSv1.3"


@pytest.mark.parametrize(
    ("query", "host", "cause"),
    [
        ("sslmode=verify-full&sslrootcert={}/server.crt", "127.0.0.1", "mismatch"),
        (
            "sslmode=verify-full&sslrootcert={}/server.crt&hostaddr=127.0.0.1",
            "db.invalid",
            "mismatch",
        ),
        ("sslmode=require&sslrootcert={}/stranger.crt", "localhost", "verify failed"),
        ("sslrootcert=system", "localhost", "verify failed"),
        ("sslaccept=strict", "localhost", "verify failed"),
        ("sslmode=require&sslcert={}/absent.crt", "localhost", "sslcert.*absent.crt"),
        ("sslmode=verify-full&sslrootcert={}/server.key", "localhost", "sslrootcert"),
    ],
)
async def test_the_cause_is_named(query, host, cause, url):
    with pytest.raises(StorageError, match=cause):
        await Address(url(query, host)).connect()


async def test_the_systems_roots(url, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", f"{certificates}/server.crt")
    assert (
        await ask(url("sslrootcert=system&ssl_max_protocol_version=TLSv1.2"), VERSION) == "TLSv1.2"
    )
    with pytest.raises(StorageError, match="mismatch"):
        await Address(url("sslrootcert=system", "127.0.0.1")).connect()


async def test_the_usual_root_certificate(url, certificates, tmp_path):
    with pytest.raises(ConfigurationError, match="verify-full needs a root certificate"):
        await Address(url("sslmode=verify-full")).connect()
    (tmp_path / ".postgresql").mkdir()
    shutil.copy(certificates / "server.crt", tmp_path / ".postgresql" / "root.crt")
    assert await ask(url("sslmode=verify-full"), VERSION)


async def test_a_clients_certificate(url):
    dsn = url("sslmode=require&sslcert={0}/stranger.crt&sslkey={0}/stranger.key")
    assert await ask(dsn, VERSION.replace("version", "client_dn")) == "/CN=stranger"


async def test_a_long_statement_is_seen_through(url):
    dsn = url("sslmode=require")
    await PostgresStorage.migrate(dsn)
    async with PostgresStorage.connect(dsn, command_timeout=0.5, pool_size=1) as storage:
        assert await load_history(storage, SLOW_HISTORY)
        assert await storage.list() == []
