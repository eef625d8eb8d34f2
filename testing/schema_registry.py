"""Serve a stub Schema Registry on loopback, with the few REST calls that clients make.

It does not compile `.proto` source. It stores the base64 descriptors that confluent-kafka
registers and, like a real registry, returns them only for `format=serialized`.
"""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote

_SHUTDOWN_POLL_SECONDS = 0.01
"""The default, 0.5, would delay the end of every test."""


class StubRegistry(ThreadingHTTPServer):
    """Stores schemas in memory, and records the requests that it receives."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RegistryRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.outage = None
        """If set to an HTTP status, every request fails with that status."""
        self.request_count = 0
        self.authorization = None
        """The Authorization header of the latest request."""
        self._schemas = []
        self._versions_by_subject = {}

    def route_request(self, path_segments, query, posted_schema):
        """Return the HTTP status and the JSON body of the response."""
        if self.outage:
            return self.outage, {"error_code": self.outage, "message": "Down"}
        match path_segments:
            case ["subjects", subject] | ["subjects", subject, "versions"] if posted_schema:
                return 200, self.register_schema(subject, posted_schema)
            case ["subjects", subject, "versions", version]:
                schema = self._versions_by_subject[subject][int(version) - 1]
                return 200, _format_schema(schema, query)
            case ["schemas", "ids", schema_id] if 0 < int(schema_id) <= len(self._schemas):
                return 200, _format_schema(self._schemas[int(schema_id) - 1], query)
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def register_schema(self, subject, schema):
        """Add `schema` to `subject` unless it is already there, and return its version entry."""
        if schema not in self._schemas:
            self._schemas.append(schema)
        schema_id = self._schemas.index(schema) + 1
        versions = self._versions_by_subject.setdefault(subject, [])
        for version in versions:
            if version["id"] == schema_id:
                return version
        version = schema | {"id": schema_id, "subject": subject, "version": len(versions) + 1}
        versions.append(version)
        return version


def _format_schema(schema, query):
    """Return `schema` as a real registry does: Protobuf as source, and Avro without its type."""
    if schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in query:
        return schema | {"schema": 'syntax = "proto3";'}
    return {key: value for key, value in schema.items() if (key, value) != ("schemaType", "AVRO")}


class _RegistryRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        registry.request_count += 1
        registry.authorization = self.headers["Authorization"]
        path, _, query = self.path.partition("?")
        path_segments = list(map(unquote, path.split("/")[1:]))
        request_body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        posted_schema = json.loads(request_body) if request_body else None
        status, response_body = registry.route_request(path_segments, query, posted_schema)
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(response_body).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def serve_registry():
    """Run a `StubRegistry` in a thread for the duration of the block."""
    with StubRegistry() as registry:
        Thread(target=registry.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
