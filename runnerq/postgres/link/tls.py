"""TLS for the modes that demand it, by libpq's rules. The driver sees to the optional ones."""

import contextlib
import os
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runnerq.errors import ConfigurationError, StorageError

DEMANDING_MODES = ("require", "verify-ca", "verify-full")


class _NamingContext(ssl.SSLContext):
    """Greets and verifies the server by its name, even if the driver was given its address."""

    host_name = ""

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if self.host_name:
            options["server_hostname"] = self.host_name
        return super().wrap_bio(*arguments, **options)


def tls_context(options: Mapping[str, str], host_name: str) -> ssl.SSLContext:
    """The files are read for each connection, so that renewed certificates are taken up."""
    context = _NamingContext(ssl.PROTOCOL_TLS_CLIENT)
    context.host_name = host_name
    context.set_alpn_protocols(["postgresql"])
    context.minimum_version = _version(options, "ssl_min_protocol_version", "TLSv1.2")
    context.maximum_version = _version(options, "ssl_max_protocol_version", "MAXIMUM_SUPPORTED")
    _trust(context, options)
    if certificate := options.get("sslcert") or _usual_file("postgresql.crt"):
        key = options.get("sslkey") or _usual_file("postgresql.key")
        with _reading("sslcert and sslkey", f"{certificate}, {key or 'no key file'}"):
            context.load_cert_chain(certificate, key, lambda: options.get("sslpassword", ""))
    return context


def _trust(context: ssl.SSLContext, options: Mapping[str, str]) -> None:
    mode, roots = options["sslmode"], options.get("sslrootcert") or _usual_file("root.crt")
    context.check_hostname = mode == "verify-full" or roots == "system"
    if roots == "system":
        context.load_default_certs()
    elif roots:
        with _reading("sslrootcert", roots):
            context.load_verify_locations(roots)
    elif mode == "require":
        context.verify_mode = ssl.CERT_NONE
        return
    else:
        raise ConfigurationError(
            f"sslmode={mode} needs a root certificate, and there is no ~/.postgresql/root.crt: "
            "add sslrootcert=<the file's path> to the dsn, or sslrootcert=system if a public "
            "authority signed the server's certificate"
        )
    revoked, folder = options.get("sslcrl") or _usual_file("root.crl"), options.get("sslcrldir")
    if revoked or folder:
        with _reading("sslcrl", revoked or folder):
            context.load_verify_locations(revoked, folder)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN


def _version(options: Mapping[str, str], name: str, default: str) -> ssl.TLSVersion:
    versions = {each.name.lower(): each for each in ssl.TLSVersion if "SSL" not in each.name}
    if not (version := versions.get(options.get(name, default).lower().replace(".", "_"))):
        raise ConfigurationError(f"the dsn's {name} must be a version such as TLSv1.3")
    return version


def _usual_file(name: str) -> str | None:
    path = os.path.expanduser(Path("~/.postgresql", name))  # noqa: PTH111
    return path if os.path.exists(path) else None  # noqa: PTH110


@contextlib.contextmanager
def _reading(option: str, path: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"cannot load {option} ({path}: {error.strerror}): check the dsn's ssl options"
        ) from None
