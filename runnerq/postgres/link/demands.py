"""Demands for security that the driver cannot meet. None is dropped in silence."""

import os
import warnings
from typing import NamedTuple

from runnerq.errors import ConfigurationError

_VERIFY = (
    "remove it, and have the server's certificate verified instead, with sslmode=verify-full and "
    "sslrootcert=system (or the path of your provider's root certificate)"
)


class _Demand(NamedTuple):
    lacking: str
    remedy: str
    harmless: tuple[str, ...] = ()
    variable: str = ""


_OPTIONAL = ("disable", "prefer")
_DEMANDS = {
    "channel_binding": _Demand(
        "bind a login to its TLS channel", _VERIFY, _OPTIONAL, "PGCHANNELBINDING"
    ),
    "gssencmode": _Demand("encrypt with GSSAPI", _VERIFY, _OPTIONAL, "PGGSSENCMODE"),
    "require_auth": _Demand("limit how the server asks it to log in", _VERIFY, (), "PGREQUIREAUTH"),
    "requirepeer": _Demand(
        "check who owns a socket",
        "remove it, and restrict who can write to the socket's folder",
        (),
        "PGREQUIREPEER",
    ),
    "sslcertmode": _Demand(
        "control whether a client certificate is asked for",
        "remove it, and demand the certificate in pg_hba.conf",
        ("allow",),
        "PGSSLCERTMODE",
    ),
    "sslsni": _Demand("keep the host's name out of the handshake", "remove it", ("1",), "PGSSLSNI"),
    "sslidentity": _Demand("read PKCS #12", "give sslcert and sslkey as PEM files"),
    "sslfactory": _Demand("run Java classes", _VERIFY),
    "sslhostnameverifier": _Demand("run Java classes", _VERIFY),
    "socketfactory": _Demand("run Java classes", "connect through your provider's proxy"),
    "min_protocol_version": _Demand("speak a protocol after 3.0", "remove it", ("3.0",)),
}


def settle_demands(given: dict[str, str]) -> None:
    """Take out those that ask for nothing, and refuse the rest.

    One in the environment only warns, since it may be meant for another program.
    """
    for name, demand in _DEMANDS.items():
        why = f"cannot be met, because the driver, asyncpg, cannot {demand.lacking}"
        if (value := given.pop(name, None)) is not None:
            if value.lower() not in demand.harmless:
                shown = f"{name}=require" if value == "require" else name
                raise ConfigurationError(f"the dsn's {shown} {why}: {demand.remedy}")
        elif os.environ.get(demand.variable, "") not in ("", *demand.harmless):
            warnings.warn(f"{demand.variable} {why}: {demand.remedy}", stacklevel=2)
