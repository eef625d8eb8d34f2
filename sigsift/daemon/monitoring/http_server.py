"""Serve the read-only HTTP endpoints from background threads."""

import logging
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, NamedTuple

from prometheus_client import generate_latest

from sigsift.config_base import parse_address
from sigsift.daemon.monitoring.metrics import Metrics, SelectionGetter
from sigsift.daemon.monitoring.status import Status
from sigsift.errors import SigsiftError
from sigsift.report.html import CONTENT_SECURITY_POLICY
from sigsift.report.page import SelectionPage

log = logging.getLogger(__name__)

SOCKET_TIMEOUT_SECONDS = 10
"""Frees the thread of a stalled client. It equals Prometheus's default scrape timeout."""


class Response(NamedTuple):
    """An HTTP response. The handler adds the headers that all responses share."""

    body: str
    status_code: HTTPStatus = HTTPStatus.OK
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


Routes = Mapping[str, Callable[[], Response]]
"""The function that builds the response, by path."""

_NOT_FOUND = Response("Not found.\n", HTTPStatus.NOT_FOUND)
_METHOD_NOT_ALLOWED = Response(
    "Only GET and HEAD are allowed.\n",
    HTTPStatus.METHOD_NOT_ALLOWED,
    headers={"Allow": "GET, HEAD"},
)


def create_routes(
    status: Status,
    metrics: Metrics,
    page: SelectionPage,
    get_selection: SelectionGetter = lambda: None,
) -> Routes:
    """Return the daemon's endpoints. They only read their arguments."""

    def render_page() -> Response:
        policy = f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'"
        return Response(
            page.render_html(status.get_page_fields()),
            content_type="text/html; charset=utf-8",
            headers={"Content-Security-Policy": policy},
        )

    def render_metrics() -> Response:
        text = generate_latest(metrics.registry).decode()
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    def render_selection() -> Response:
        selection = get_selection()
        if selection is None:
            return Response("Nothing has been selected yet.\n", HTTPStatus.NOT_FOUND)
        return Response(selection.model_dump_json(), content_type="application/json")

    return {
        "/": render_page,
        "/metrics": render_metrics,
        "/healthz": lambda: _render_probe(None if status.is_live else "The run loop has stalled."),
        "/readyz": lambda: _render_probe(status.problem),
        "/selection": render_selection,
        "/status": lambda: Response(status.model_dump_json(), content_type="application/json"),
    }


@contextmanager
def serve_http(listen_address: str, routes: Routes) -> Iterator[int]:
    """Serve `routes` until the block ends, and yield the port, which the system chooses for 0."""
    host, port = parse_address(listen_address)
    try:
        server = _RouteServer(host, port, routes)
    except OSError as error:
        raise SigsiftError(
            f"Cannot listen on {listen_address} (http.listen): {error.strerror}. Free that "
            "address, or set http.listen to another."
        ) from error
    with server:
        Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _render_probe(problem: str | None) -> Response:
    if problem:
        return Response(f"{problem}\n", HTTPStatus.SERVICE_UNAVAILABLE)
    return Response("ok\n")


class _RouteServer(ThreadingHTTPServer):
    """Listens on an IPv4 or IPv6 address, with a thread for each connection."""

    def __init__(self, host: str, port: int, routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.routes = routes
        super().__init__((host, port), _RouteHandler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log the current exception, unless it is a client's disconnection."""
        if not isinstance(sys.exception(), OSError):
            log.exception("An HTTP request failed.")


class _RouteHandler(BaseHTTPRequestHandler):
    """Answers GET and HEAD from the server's routes, and refuses every other method."""

    server: _RouteServer
    timeout = SOCKET_TIMEOUT_SECONDS

    def parse_request(self) -> bool:
        """Return False if the request has already been answered with an error."""
        if not super().parse_request():
            return False
        if self.command not in ("GET", "HEAD"):
            self._write_response(_METHOD_NOT_ALLOWED)
            return False
        return True

    def do_GET(self) -> None:
        path, _, _ = self.path.partition("?")
        route = self.server.routes.get(path)
        self._write_response(route() if route else _NOT_FOUND)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because probes and scrapes would fill the log."""

    def _write_response(self, response: Response) -> None:
        body = response.body.encode()
        self.send_response(response.status_code)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
