"""Parse records in Confluent framing, with the schemas that a Schema Registry stores."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from time import monotonic
from typing import Any
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from sigsift.connectors.credentials import (
    create_ssl_context,
    describe_certificate_error,
    is_unencrypted_remote_url,
    resolve_secret,
)
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.confluent_framing import split_header
from sigsift.connectors.formats.documents import parse_json
from sigsift.connectors.formats.records import PayloadParser, RejectedError
from sigsift.errors import InputError, UnavailableError

REQUEST_TIMEOUT_SECONDS = 3.0
"""Short, because a request blocks ingestion. The caller retries after an UnavailableError."""

UNKNOWN_SCHEMA_CACHE_SECONDS = 60.0
"""How long an unknown schema id is not requested again. It trades load against recovery time."""

_NOT_FOUND_ERROR_CODES = (40401, 40402, 40403)
"""The registry's codes for an unknown subject, version and schema. A bare 404 is a wrong URL."""


class RegistryParser:
    """Parses framed payloads. It fetches each schema once, when its first record arrives."""

    def __init__(self, config: InputFormatConfig) -> None:
        self._config = config
        self._client_settings = _build_client_settings(config)
        # Called only to report an unreadable CA file at start-up.
        create_ssl_context(config.registry_ca_file, "input.registry_ca_file")
        self._client = SchemaRegistryClient(self._client_settings)
        self._parsers: dict[int, PayloadParser] = {}
        self._unknown_ids: set[int] = set()
        self._unknown_ids_expiry = 0.0

    def parse_payload(self, payload: bytes) -> Any:
        """Return the payload's document, or raise RejectedError.

        Raise InputError if the registry refuses the login or its certificate is not trusted.
        Raise UnavailableError if it neither returns the schema nor reports it as unknown.
        """
        schema_id, body = split_header(payload)
        if schema_id not in self._parsers:
            self._parsers[schema_id] = self._fetch_parser_unless_unknown(schema_id)
        return self._parsers[schema_id](body)

    def _fetch_parser_unless_unknown(self, schema_id: int) -> PayloadParser:
        if monotonic() >= self._unknown_ids_expiry:
            self._unknown_ids = set()
            self._unknown_ids_expiry = monotonic() + UNKNOWN_SCHEMA_CACHE_SECONDS
        if schema_id in self._unknown_ids:
            raise RejectedError("unknown_schema")
        try:
            return self._fetch_parser(schema_id)
        except RejectedError:
            self._unknown_ids.add(schema_id)
            raise

    def _fetch_parser(self, schema_id: int) -> PayloadParser:
        self._refresh_client()
        with _translate_registry_errors():
            schema = self._client.get_schema(schema_id)
        if schema.schema_type == "JSON":
            return parse_json
        if schema.schema_type == "PROTOBUF":
            from sigsift.connectors.formats.protobuf import create_registered_parser

            self._client.clear_caches()  # The cache would return the .proto source again.
            with _translate_registry_errors():
                schema = self._client.get_schema(schema_id, fmt="serialized")
                references = dict(self._fetch_references(schema, "serialized"))
            return create_registered_parser(str(schema.schema_str), references)
        from sigsift.connectors.formats.avro import create_avro_parser

        with _translate_registry_errors():
            references = dict(self._fetch_references(schema, None))
        return create_avro_parser(str(schema.schema_str), references.values())

    def _refresh_client(self) -> None:
        """Replace the client if the password file has changed."""
        settings = _build_client_settings(self._config)
        if settings != self._client_settings:
            self._client = SchemaRegistryClient(settings)
            self._client_settings = settings

    def _fetch_references(
        self, schema: Schema, schema_format: str | None
    ) -> Iterator[tuple[str, str]]:
        """Yield the name and the text of each schema that `schema` needs, dependencies first."""
        for reference in schema.references or ():
            referenced_schema = self._client.get_version(
                str(reference.subject), reference.version or 0, deleted=True, fmt=schema_format
            ).schema
            yield from self._fetch_references(referenced_schema, schema_format)
            yield str(reference.name), str(referenced_schema.schema_str)


def _build_client_settings(config: InputFormatConfig) -> dict[str, Any]:
    """Return the client's settings. The URL loses its login, because the HTTP library logs it."""
    url = urlsplit(config.registry.get_secret_value() if config.registry else "")
    username = config.registry_username or unquote(url.username or "")
    configured_password = resolve_secret(
        config.registry_password, config.registry_password_file, "input.registry_password"
    )
    password = configured_password or unquote(url.password or "")
    if password and is_unencrypted_remote_url(url.geturl()) and not config.registry_unencrypted:
        raise InputError(
            "input.registry would receive the password unencrypted. Use https://, or set "
            "input.registry_unencrypted = true."
        )
    host_and_port = url.netloc.rpartition("@")[2]
    ca_file = config.registry_ca_file or ssl.get_default_verify_paths().cafile
    return {
        "url": url._replace(netloc=host_and_port).geturl(),
        "basic.auth.user.info": f"{username}:{password}",
        "ssl.ca.location": ca_file and str(ca_file),
        "timeout": REQUEST_TIMEOUT_SECONDS,
        "max.retries": 0,
    }


@contextmanager
def _translate_registry_errors() -> Iterator[None]:
    """Raise sigsift's errors without the registry's own text, which could echo the credentials."""
    try:
        yield
    except SchemaRegistryError as error:
        if error.error_code in _NOT_FOUND_ERROR_CODES:
            raise RejectedError("unknown_schema") from None
        response = f"The schema registry returned HTTP {error.http_status_code}."
        if error.http_status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(
                f"{response} Check input.registry_username and registry_password, or the login in "
                "input.registry, and that this user may read the topic's subjects."
            ) from None
        raise UnavailableError(f"{response} If this persists, check input.registry.") from None
    except Exception as error:  # The client does not wrap the exceptions of its HTTP library.
        reason = describe_certificate_error(error)
        if reason:
            raise InputError(
                f"The certificate of input.registry is not trusted: {reason}. "
                "Check the URL, or set input.registry_ca_file to its certificate authority."
            ) from None
        raise UnavailableError(
            f"No schema registry responds at input.registry ({type(error).__name__})."
        ) from None
