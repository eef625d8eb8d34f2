"""A peer that gives no reason for a failed connection is an outage, not a config error."""

import socketserver

import pytest

from sigsift.connectors.kafka import client_factory
from sigsift.connectors.kafka.config import KafkaConnectionConfig
from sigsift.errors import UnavailableError
from testing.token_issuer import serve_in_thread


class DisconnectingHandler(socketserver.BaseRequestHandler):
    """Closes the connection immediately, as a proxy does if its broker is unavailable."""


class UnresponsiveHandler(socketserver.BaseRequestHandler):
    """Reads requests and never responds."""

    def handle(self):
        self.request.settimeout(30)
        while self.request.recv(4096):
            pass


class StubTcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_):
        """Ignore connections that the client resets."""


@pytest.mark.parametrize("handler_class", [DisconnectingHandler, UnresponsiveHandler])
@pytest.mark.parametrize("is_encrypted", [False, True])
def test_peer_that_sends_no_response_is_unavailable(
    authority, monkeypatch, handler_class, is_encrypted
):
    monkeypatch.setattr(client_factory, "REQUEST_TIMEOUT_MS", 300)
    config_keys = {"ssl_ca_file": authority.certificate_file} if is_encrypted else {}
    with serve_in_thread(StubTcpServer(("127.0.0.1", 0), handler_class)) as server:
        host, port = server.server_address
        config = KafkaConnectionConfig(bootstrap_servers=f"{host}:{port}", **config_keys)
        with pytest.raises(UnavailableError, match="does not answer"):
            config.client_factory.describe_topic("any")
