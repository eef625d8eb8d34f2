"""Run an OAuth token endpoint on loopback, which issues the unsigned JWTs that Kafka accepts."""

import base64
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote_plus

CLIENT_SECRET = "client:s3cret+/&= é"
"""It contains characters that a client must percent-encode."""

TOKEN_LIFETIME_SECONDS = 600
"""Longer than any test, so that no token expires unintentionally."""

SHUTDOWN_POLL_INTERVAL_SECONDS = 0.01
"""The default of 0.5 seconds would delay the teardown of every test."""


def make_jwt(user, lifetime_seconds=TOKEN_LIFETIME_SECONDS):
    """Return an unsigned JWT for `user`. A negative lifetime gives an expired token."""
    header = _encode_jwt_part({"alg": "none"})
    claims = _encode_jwt_part({"sub": user, "exp": time.time() + lifetime_seconds})
    return f"{header}.{claims}."


def _encode_jwt_part(document):
    return base64.urlsafe_b64encode(json.dumps(document).encode()).decode().rstrip("=")


class TokenIssuer(ThreadingHTTPServer):
    """An HTTPS token endpoint with a certificate from `authority`."""

    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), _TokenRequestHandler)
        authority.enable_tls(self)
        self.config_keys = {
            "sasl_mechanism": "OAUTHBEARER",
            "oauth_token_url": f"https://127.0.0.1:{self.server_port}/token",
            "oauth_ca_file": authority.certificate_file,
            "oauth_client_id": "ann",
            "oauth_client_secret": CLIENT_SECRET,
        }
        """The `[kafka]` keys of a client that uses this endpoint."""
        self.queued_responses = []
        """Each (status, body) in this list overrides the response to one request."""
        self.received_forms = []
        """The form of each request, as a dict."""

    def create_response(self, client_id, client_secret, form):
        """Record a request, and return the status and the JSON body of its response."""
        self.received_forms.append(form)
        if self.queued_responses:
            return self.queued_responses.pop(0)
        if client_secret != CLIENT_SECRET:
            # The body repeats the secret, so that tests detect a client that logs the body.
            return 401, {"error": "invalid_client", "error_description": f"not {client_secret}"}
        return 200, {"access_token": make_jwt(client_id), "expires_in": TOKEN_LIFETIME_SECONDS}


class _TokenRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        credentials = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        client_id, client_secret = map(unquote_plus, credentials.decode().split(":"))
        request_body = self.rfile.read(int(self.headers["Content-Length"]))
        form = dict(parse_qsl(request_body.decode()))
        status, document = self.server.create_response(client_id, client_secret, form)
        response_body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    def log_message(self, *_):
        """Suppress the access log."""


@contextmanager
def serve_in_thread(server):
    """Run `server`, which may be any `socketserver` server, on a thread during the block."""
    with server:
        thread = Thread(
            target=server.serve_forever, args=[SHUTDOWN_POLL_INTERVAL_SECONDS], daemon=True
        )
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
