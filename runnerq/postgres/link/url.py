"""Taking a connection URL apart by libpq's grammar.

`urlsplit` will not do: it takes brackets in a password for an IPv6 address, and knows of one host.
No error here quotes the URL, any part of which may be a piece of a password.
"""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from runnerq.errors import ConfigurationError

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
        """Under libpq's names, in order. The query comes last, and overrides the rest."""
        credentials, _, hosts = self.authority.rpartition("@")
        user, _, password = credentials.partition(":")
        fields = [field for field in self.query.split("&") if field]
        if not all("=" in field for field in fields):
            raise ConfigurationError("each option in the dsn's query must be name=value")
        query = parse_qsl("&".join(fields))
        named = {"user": user, "password": password, "dbname": self.path.removeprefix("/")}
        parameters = [(name, unquote(value)) for name, value in named.items() if value]

        # SQLAlchemy writes several hosts as host=a:5432&host=b:5433.
        listed = [split_host(each) for each in _listed(query, "host")]
        written = [Host(*map(unquote, split_host(each))) for each in hosts.split(",")]
        ports = _listed(query, "port") or [host.port for host in written]
        if any(host.port for host in listed):
            ports = [
                host.port or port
                for host, port in zip(listed, spread(ports, len(listed)), strict=True)
            ]
        for name, values in ("host", [host.name for host in listed or written]), ("port", ports):
            if any(values):
                parameters.append((name, ",".join(values)))
        return parameters + [pair for pair in query if pair[0] not in ("host", "port")]

    def of_database(self, name: str) -> str:
        """The same server and options, with another database."""
        kept = [each for each in self.query.split("&") if not re.match("(dbname|database)=", each)]
        return f"{self.scheme}//{self.authority}/{name}?{'&'.join(kept)}".removesuffix("?")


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
