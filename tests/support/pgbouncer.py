"""A real PgBouncer in transaction mode unless another is asked for."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.support.addresses import through_port
from tests.support.programs import free_ports, is_listening, require, serving

CONFIGURATION = """
[databases]
* = host={host} port={upstream_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = {auth_type}
auth_file = users.txt
pool_mode = {mode}
default_pool_size = {pool_size}
max_client_conn = 300
; Spreads a client's transactions over the servers, so that reliance on a session shows.
server_round_robin = 1
"""


class PgBouncer:
    """Use as `with PgBouncer(dsn) as bouncer`, and connect to `bouncer.dsn`."""

    def __init__(self, dsn, *, pool_size=5, mode="transaction"):
        self._upstream = dsn
        self._pool_size = pool_size
        self._mode = mode

    def __enter__(self):
        command = [require("pgbouncer"), "pgbouncer.ini"]
        (port,) = free_ports(1)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pgbouncer-")))
            self._configure(folder, port)
            if os.geteuid() == 0:  # it refuses to run as root
                shutil.chown(folder, "nobody")
                command.append("--user=nobody")
            stack.enter_context(serving(command, ready=lambda: is_listening(port), cwd=folder))
            self._cleanup = stack.pop_all()
        self.dsn = through_port(self._upstream, port)
        return self

    def __exit__(self, *exc_info):
        self._cleanup.close()

    def _configure(self, folder, port):
        url = urlsplit(self._upstream)
        user, password = (
            unquote(part or "").replace('"', '""') for part in (url.username, url.password)
        )
        (folder / "users.txt").write_text(f'"{user}" "{password}"\n')
        (folder / "pgbouncer.ini").write_text(
            CONFIGURATION.format(
                host=url.hostname,
                upstream_port=url.port or 5432,
                port=port,
                auth_type="scram-sha-256" if password else "trust",
                pool_size=self._pool_size,
                mode=self._mode,
            )
        )
