"""From what other drivers and hosted providers put in a URL to libpq's own parameters."""

from runnerq.errors import ConfigurationError
from runnerq.postgres.link.url import Url

SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
_TRUTHS = dict.fromkeys(["true", "1", "yes", "on"], True) | dict.fromkeys(
    ["false", "0", "no", "off"], False
)

# All in lower case, as names are compared.
_SYNONYMS = {
    "applicationname": "application_name",
    "channelbinding": "channel_binding",
    "connecttimeout": "connect_timeout",
    "database": "dbname",
    "logintimeout": "connect_timeout",
    "prepared_statement_cache_size": "statement_cache_size",
    "preparethreshold": "statement_cache_size",
    "requireauth": "require_auth",
    "timeout": "connect_timeout",
    "unix_sock": "host",
    "username": "user",
}
_SERVER_TYPES = {
    "master": "primary",
    "preferprimary": "primary",
    "prefersecondary": "prefer-standby",
    "secondary": "standby",
}
# These tune another driver or its pool, or choose a schema, and RunnerQ has its own of each.
_IGNORED = {
    "libpq": "client_encoding gssdelegation keepalives keepalives_count keepalives_idle "
    "keepalives_interval max_protocol_version sslcompression sslkeylogfile",
    "SQLAlchemy and asyncpg": "async_fallback command_timeout max_cached_statement_lifetime "
    "max_overflow pool_pre_ping pool_recycle pool_size prepare_threshold",
    "Prisma": "connection_limit max_connection_lifetime max_idle_connection_lifetime "
    "pool_timeout schema socket_timeout",
    "JDBC": "assumeminserverversion binarytransfer cancelsignaltimeout characterencoding "
    "currentschema defaultrowfetchsize hostrecheckseconds loggerlevel preferquerymode "
    "preparedstatementcachequeries rewritebatchedinserts sockettimeout stringtype tcpkeepalive "
    "useunicode",
    "Django, Rails and Node": "charset conn_health_checks conn_max_age encoding pool "
    "prepared_statements reconnect uselibpqcompat",
    "pgx": "default_query_exec_mode pool_health_check_period pool_max_conn_idle_time "
    "pool_max_conn_lifetime pool_max_conns pool_min_conns statement_cache_capacity",
    "Supabase": "supa workaround",
}
_IGNORED_NAMES = {name for names in _IGNORED.values() for name in names.split()}


def in_libpq_terms(url: Url) -> dict[str, str]:
    """A name that no driver is known to use is kept: it may be one of the server's settings."""
    given = {
        _SYNONYMS.get(name.lower(), name.lower()): value
        for name, value in url.parameters()
        if name.lower() not in _IGNORED_NAMES
    }
    if kind := given.pop("targetservertype", "").lower():
        given.setdefault("target_session_attrs", _SERVER_TYPES.get(kind, kind))
    if truth("loadBalanceHosts", given.pop("loadbalancehosts", "false")):
        given.setdefault("load_balance_hosts", "random")
    if modes := _ssl_modes(given, jdbc=url.scheme.startswith("jdbc:")):
        given["sslmode"] = max(modes, key=SSL_MODES.index)
    return given


def truth(name: str, value: str) -> bool:
    if value.lower() not in _TRUTHS:
        raise ConfigurationError(f"the dsn's {name} must be true or false")
    return _TRUTHS[value.lower()]


def ssl_mode(name: str, value: str) -> str:
    mode = value.lower().replace("_", "-").replace("no-verify", "require")
    if mode not in SSL_MODES:
        raise ConfigurationError(f"the dsn's {name} must be one of {', '.join(SSL_MODES)}")
    return mode


def _ssl_modes(given: dict[str, str], *, jdbc: bool) -> list[str]:
    """Take out each way of asking for TLS. Where they differ, the strictest is to be met."""
    modes = [ssl_mode("sslmode", given["sslmode"])] if "sslmode" in given else []
    factory = given.get("sslfactory", "").rpartition(".")[2]
    if factory in ("NonValidatingFactory", "LibPQFactory", "DefaultJavaSSLFactory"):
        del given["sslfactory"]
    if factory == "DefaultJavaSSLFactory":
        given.setdefault("sslrootcert", "system")

    if ssl := given.pop("ssl", "").lower():
        # To libpq, ssl=true asks for encryption. To JDBC, it asks for a verified server too.
        verified = jdbc and not modes and factory != "NonValidatingFactory"
        meanings = {True: "verify-full" if verified else "require", False: "disable"}
        modes.append(meanings[_TRUTHS[ssl]] if ssl in _TRUTHS else ssl_mode("ssl", ssl))
    if truth("requiressl", given.pop("requiressl", "0")):
        modes.append("require")
    if given.pop("sslaccept", "accept_invalid_certs") != "accept_invalid_certs":
        modes.append("verify-full")
        given.setdefault("sslrootcert", "system")

    if given.get("sslrootcert") == "system":
        # Anyone can get a certificate from a public authority, so only its name proves anything.
        if modes and "verify-full" not in modes:
            raise ConfigurationError("the dsn's sslrootcert=system needs sslmode=verify-full")
        modes.append("verify-full")
    return modes
