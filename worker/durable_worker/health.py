"""The health endpoint. It has a thread of its own, so a busy event loop does not fail a probe."""

import json
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from durable.errors import ConfigurationError


@contextmanager
def serving_health(host: str, port: int | None, healthy: Callable[[], bool]) -> Iterator[None]:
    """Answer any GET or HEAD with 200 or 503 during the block. With no port, do nothing."""
    if port is None:
        yield
        return

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            ok = healthy()
            body = json.dumps({"status": "ok" if ok else "unavailable"}).encode()
            self.send_response_only(HTTPStatus.OK if ok else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and are not worth a line each."""

    # Not `HTTPServer`, which asks DNS for its own name as it binds, and may wait long for that.
    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    try:
        server = Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        raise ConfigurationError(
            f"Cannot serve health on {host}:{port}: {error}. Choose another --health-port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="durable-health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
