"""Convert the security config to the settings of kafka-python and librdkafka."""

import ssl
import time
from typing import Any

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from sigsift.connectors.credentials import create_ssl_context, read_credential_file, resolve_secret
from sigsift.connectors.kafka.oauth import OAuthTokenSource
from sigsift.connectors.kafka.security_config import KafkaSecurityConfig
from sigsift.errors import InputError, SigsiftError


class KafkaCredentials:
    """Loads the secrets, certificates and tokens that a connection needs.

    Every call reads the files again, so they can be rotated without a restart. Any method may raise
    `InputError` for an invalid file.
    """

    def __init__(self, config: KafkaSecurityConfig) -> None:
        self.config = config
        self.token_source = OAuthTokenSource(config)
        self._ssl_context_cache: dict[tuple[bytes, ...], ssl.SSLContext] = {}

    def get_kafka_python_settings(self) -> dict[str, Any]:
        """Return the security settings for one kafka-python connection."""
        config = self.config
        username = config.sasl_username or ""
        if config.sasl_mechanism != "PLAIN":
            # SCRAM requires these escapes (RFC 5802), and kafka-python does not apply them.
            username = username.replace("=", "=3D").replace(",", "=2C")
        return {
            "security_protocol": config.effective_protocol,
            "ssl_context": self._get_ssl_context() if config.is_encrypted else None,
            "sasl_mechanism": config.sasl_mechanism,
            "sasl_plain_username": username,
            "sasl_plain_password": self._read_sasl_password(),
            "sasl_oauth_token_provider": _KafkaPythonTokenProvider(self),
        }

    def get_librdkafka_settings(self) -> dict[str, Any]:
        """Return the security settings for one librdkafka client. It may request a token."""
        config = self.config
        settings: dict[str, Any] = {
            "security.protocol": config.effective_protocol,
            "sasl.mechanism": config.sasl_mechanism,
            "sasl.username": config.sasl_username,
            "sasl.password": self._read_sasl_password(),
        }
        if config.sasl_mechanism == "OAUTHBEARER":
            # Fail here: librdkafka would discard the callback's error and wait for 10 seconds.
            self.token_source.get_token()
            settings["oauth_cb"] = self._get_librdkafka_token
        if config.is_encrypted:
            settings |= self._get_librdkafka_tls_settings()
        return {name: value for name, value in settings.items() if value}

    def _get_librdkafka_tls_settings(self) -> dict[str, str]:
        config = self.config
        self._get_ssl_context()  # Validates the files, with clearer errors than librdkafka's.
        ca_file = config.ssl_ca_file or ssl.get_default_verify_paths().cafile
        hostname_check = "https" if config.ssl_check_hostname else "none"
        return {
            "ssl.ca.location": str(ca_file or ""),
            "ssl.endpoint.identification.algorithm": hostname_check,
            "ssl.certificate.location": str(config.ssl_cert_file or ""),
            "ssl.key.location": str(config.ssl_key_file or config.ssl_cert_file or ""),
            "ssl.key.password": self._read_key_password(),
        }

    def _get_librdkafka_token(self, _oauth_config: str) -> tuple[str, float, str, dict[str, str]]:
        """Return the token, its expiry as a Unix time, the principal and the SASL extensions."""
        token = self.token_source.get_token()
        expires_at = time.time() + token.expires_at - time.monotonic()
        return token.value, expires_at, "sigsift", self.config.oauth_extensions

    def _read_sasl_password(self) -> str:
        return resolve_secret(
            self.config.sasl_password, self.config.sasl_password_file, "kafka.sasl_password"
        )

    def _read_key_password(self) -> str:
        config = self.config
        return resolve_secret(
            config.ssl_key_password, config.ssl_key_password_file, "kafka.ssl_key_password"
        )

    def _get_ssl_context(self) -> ssl.SSLContext:
        """Return a context that is cached until a file changes: the system's CAs load slowly."""
        paths = self.config.model_dump(include={"ssl_ca_file", "ssl_cert_file", "ssl_key_file"})
        file_contents = [
            read_credential_file(path, f"kafka.{key}") for key, path in paths.items() if path
        ]
        cache_key = (*file_contents, self._read_key_password().encode())
        context = self._ssl_context_cache.get(cache_key) or self._create_ssl_context()
        self._ssl_context_cache = {cache_key: context}
        return context

    def _create_ssl_context(self) -> ssl.SSLContext:
        config = self.config
        context = create_ssl_context(config.ssl_ca_file, "kafka.ssl_ca_file")
        context.check_hostname = config.ssl_check_hostname
        if config.ssl_cert_file:
            # The password is never None, which would make OpenSSL prompt on the terminal.
            key_password = self._read_key_password()
            try:
                context.load_cert_chain(config.ssl_cert_file, config.ssl_key_file, key_password)
            except (OSError, ValueError):
                raise InputError(
                    "kafka.ssl_cert_file and ssl_key_file should be a certificate and its own key, "
                    "in PEM format. An encrypted key requires the correct kafka.ssl_key_password."
                ) from None
        return context


class _KafkaPythonTokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Implements kafka-python's interface for OAUTHBEARER tokens."""

    def __init__(self, credentials: KafkaCredentials) -> None:
        self._credentials = credentials

    def token(self) -> str:
        """Return the token. A failure is wrapped so that it reaches the `ConnectionMonitor`."""
        try:
            return self._credentials.token_source.get_token().value
        except SigsiftError as error:
            raise errors.KafkaConnectionError(error) from None

    def extensions(self) -> dict[str, str]:
        """Return the SASL extensions to send with the token."""
        return self._credentials.config.oauth_extensions
