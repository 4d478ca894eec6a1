"""Pointing a PostgreSQL URL at something that stands in front of the server."""

from urllib.parse import urlsplit


def through_port(dsn, port):
    """Return the same user, password and database, at another port on loopback."""
    url = urlsplit(dsn)
    credentials, at, _ = url.netloc.rpartition("@")
    return url._replace(netloc=f"{credentials}{at}127.0.0.1:{port}").geturl()


def through_hosts(*dsns, query=""):
    """Return one URL with the hosts of all, and the user, password and database of the last."""
    url = urlsplit(dsns[-1])
    hosts = ",".join(urlsplit(dsn).netloc.rpartition("@")[2] for dsn in dsns)
    return url._replace(netloc=f"{url.username}:{url.password}@{hosts}", query=query).geturl()
