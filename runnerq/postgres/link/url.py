"""Taking a connection URL apart by libpq's grammar.

`urlsplit` will not do: it takes brackets in a password for an IPv6 address, and knows of one host.
No error here quotes the URL, any part of which may be a piece of a password.
"""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from runnerq.errors import ConfigurationError
from runnerq.runtime.warning import warn_user

_EXPECTED = "dsn must be a URL such as postgresql://user:password@host:5432/database"
_URL = re.compile(
    # An SQLAlchemy URL names its driver, as in postgresql+asyncpg.
    r"(?P<scheme>(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?:)(?://(?P<authority>[^/?#]*))?"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>[^:]*))?")


class Host(NamedTuple):
    """An empty name or port leaves it to the driver's default."""

    name: str = ""
    port: str = ""
    # Where to connect instead of looking the name up. The certificate must still bear the name.
    ip: str = ""

    def __str__(self) -> str:
        name = self.name or self.ip
        name = f"[{name}]" if ":" in name and not name.startswith("/") else name
        return f"{name}:{self.port}" if self.port else name


class Url(NamedTuple):
    """The parts, still percent-encoded."""

    scheme: str
    authority: str
    path: str
    query: str

    @classmethod
    def parse(cls, dsn: str) -> "Url":
        found = isinstance(dsn, str) and _URL.fullmatch(re.sub(r"[\t\r\n]", "", dsn.strip()))
        if not found:
            raise ConfigurationError(_EXPECTED)
        scheme, authority, path, query, fragment = found.groups("")
        password = authority.rpartition("@")[0].partition(":")[2]
        if "@" in password + path + query.partition("=")[0] + fragment or "=" in fragment:
            raise ConfigurationError(
                "the dsn is ambiguous: percent-encode any / ? # or @ in the password and the "
                "other values, as %2F %3F %23 and %40"
            )
        return cls(scheme.lower(), authority, path, query)

    def parameters(self) -> list[tuple[str, str]]:
        """Under libpq's names. Unlike in libpq, the query does not override the rest."""
        user, _, password = self.authority.rpartition("@")[0].partition(":")
        named = {"user": user, "password": password, "dbname": self.path.removeprefix("/")}
        named = {name: unquote(value) for name, value in named.items() if value}
        parameters = []
        for name, value in self._options():
            if named.get("dbname" if name == "database" else name, value) != value:
                warn_of_contradiction(name)
            elif name not in ("host", "port"):
                parameters.append((name, value))

        readings = self._readings()
        if self._asked() not in readings:
            warn_of_contradiction("host or port")
        hosts = [host for reading in readings for host in reading]
        for name, values in ("host", [h.name for h in hosts]), ("port", [h.port for h in hosts]):
            if any(values):
                parameters.append((name, ",".join(values)))
        return [*named.items(), *parameters]

    @property
    def has_two_readings(self) -> bool:
        """Whether its two hosts are two ways to read one address, and so not spares."""
        return len(self._readings()) == 2

    def _readings(self) -> list[list[Host]]:
        """The hosts before the path, and then the query's, if those may be only a stand-in."""
        written, asked = self._written(), self._asked()
        if not written[0].name or _listed(self._options(), "hostaddr"):
            return [asked]
        if len(written) == len(asked) == 1 and written != asked:
            (first,), (second,) = written, asked
            if first.name == second.name and not first.port:
                is_usual = second.port == os.environ.get("PGPORT", "5432")
                return [asked] if is_usual else [written, asked]
            if first.name == "localhost" and second.name.startswith("/"):  # as Prisma writes it
                return [written, asked]
        return [written]

    def _written(self) -> list[Host]:
        hosts = self.authority.rpartition("@")[2]
        return [Host(*map(unquote, split_host(each))) for each in hosts.split(",")]

    def _asked(self) -> list[Host]:
        """The hosts if the query has its way. SQLAlchemy writes host=a:5432&host=b:5433."""
        query, written = self._options(), self._written()
        listed = [split_host(each) for each in _listed(query, "host")]
        hosts, ports = listed or written, _listed(query, "port")
        if len(hosts) == 1 and ports:
            return [Host(hosts[0].name, dict(query)["port"])]
        ports = spread(ports or [host.port for host in written], len(hosts))
        return [
            Host(host.name, host.port if listed and host.port else port)
            for host, port in zip(hosts, ports, strict=True)
        ]

    def _options(self) -> list[tuple[str, str]]:
        fields = [field for field in self.query.split("&") if field]
        if not all("=" in field for field in fields):
            raise ConfigurationError("each option in the dsn's query must be name=value")
        return parse_qsl("&".join(fields))

    def of_database(self, name: str) -> str:
        """The same server and options, with another database."""
        kept = [each for each in self.query.split("&") if not re.match("(dbname|database)=", each)]
        return f"{self.scheme}//{self.authority}/{name}?{'&'.join(kept)}".removesuffix("?")


def warn_of_contradiction(name: str) -> None:
    warn_user(
        f"the dsn's query gives another {name} than the rest of it, and is overruled, though psql "
        "would obey it: give each only once"
    )


def split_host(text: str) -> Host:
    if text.startswith("/") or (text.count(":") > 1 and "[" not in text):
        return Host(text)  # a socket's folder, or a bare IPv6 address
    if not (found := _HOST.fullmatch(text)):
        raise ConfigurationError("the dsn's host must be a name, an address or [an IPv6 address]")
    return Host(found["ipv6"] or found["name"], found["port"] or "")


def spread(ports: list[str], hosts: int) -> list[str]:
    """A port for each host."""
    if len(ports) not in (1, hosts):
        raise ConfigurationError("the dsn must have one port, or one for each host")
    return ports if len(ports) == hosts else ports * hosts


def _listed(query: list[tuple[str, str]], name: str) -> list[str]:
    return [each for key, value in query if key == name for each in value.split(",")]
