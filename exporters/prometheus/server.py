"""The HTTP server. prometheus_client's own takes half a second to stop."""

import logging
import os
import socket
import socketserver
import threading
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from runnerq import ConfigurationError

_STOPS_WITHIN = 0.05
_CLIENT_PATIENCE = 10

logger = logging.getLogger("runnerq.metrics")


class MetricsServer(socketserver.ThreadingTCPServer):
    """Serves from daemon threads, so it answers even while the event loop is blocked."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        handler: Any = MetricsHandler.factory(registry)
        handler.timeout = _CLIENT_PATIENCE
        try:
            super().__init__((host, port), handler)
        except OSError as error:
            raise ConfigurationError(
                f"the prometheus plugin cannot listen on {host!r}, port {port}: {error}. Choose "
                "another with RUNNERQ_METRICS_HOST and RUNNERQ_METRICS_PORT, or host= and port="
            ) from error
        if hasattr(os, "register_at_fork"):  # or a child would keep the port from the next worker
            os.register_at_fork(after_in_child=self.socket.close)
        self.port: int = self.server_address[1]
        threading.Thread(
            target=self.serve_forever, args=[_STOPS_WITHIN], name="runnerq metrics", daemon=True
        ).start()
        logger.info("serving /metrics on %s, port %d", host, self.port)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except ConnectionError:
            pass  # the scraper gave up
        except Exception:
            logger.exception("a scrape of /metrics failed")
