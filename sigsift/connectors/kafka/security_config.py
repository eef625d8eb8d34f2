"""The TLS and SASL keys of the `[kafka]` section, and the validation of their combinations."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from sigsift.config_base import ConfigSection
from sigsift.connectors.credentials import is_http_url, is_unencrypted_remote_url


def _validate_token_url(url: str) -> str:
    if not is_http_url(url) or "@" in url:
        raise ValueError("should be https://HOST/PATH, with no user or password in it")
    return url


def _to_upper_case(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


SecurityProtocol = Annotated[
    Literal["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"], BeforeValidator(_to_upper_case)
]
SaslMechanism = Annotated[
    Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"],
    BeforeValidator(_to_upper_case),
]
ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]

_SASL_PASSWORD_KEYS = ("sasl_password", "sasl_password_file")
_CLIENT_SECRET_KEYS = ("oauth_client_secret", "oauth_client_secret_file")
_KEY_PASSWORD_KEYS = ("ssl_key_password", "ssl_key_password_file")
_TOKEN_SOURCE_KEYS = ("oauth_token_url", "oauth_token_file")
_TOKEN_ENDPOINT_KEYS = ("oauth_client_id", *_CLIENT_SECRET_KEYS, "oauth_scope", "oauth_ca_file")


class KafkaSecurityConfig(ConfigSection):
    """TLS and SASL settings. A key that would have no effect is an error, as is a missing key."""

    security_protocol: SecurityProtocol | None = None
    """PLAINTEXT, SSL, SASL_SSL or SASL_PLAINTEXT. The default is SASL_SSL with a
    `sasl_mechanism`, SSL with any `ssl_` key, and otherwise PLAINTEXT."""
    ssl_ca_file: Path | None = None
    """The CA certificates that sign the brokers' certificates, as PEM. The default is the system's
    store."""
    ssl_check_hostname: bool = True
    """Whether a broker's certificate must match its host name. The signature is always checked."""
    ssl_cert_file: Path | None = None
    """For mutual TLS: the client's certificate and its chain, as PEM."""
    ssl_key_file: Path | None = None
    """The client's private key, as PEM, unless `ssl_cert_file` contains it."""
    ssl_key_password: SecretStr | None = None
    """The password of an encrypted private key."""
    ssl_key_password_file: Path | None = None
    """A file that contains `ssl_key_password`."""
    sasl_mechanism: SaslMechanism | None = None
    """PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."""
    sasl_username: str | None = Field(None, min_length=1)
    """The user name for PLAIN and SCRAM."""
    sasl_password: SecretStr | None = None
    """The password for PLAIN and SCRAM. Prefer setting it as `SIGSIFT_KAFKA__SASL_PASSWORD`."""
    sasl_password_file: Path | None = None
    """A file that contains `sasl_password`."""
    oauth_token_file: Path | None = None
    """For OAUTHBEARER: a file in which another process keeps a valid token."""
    oauth_token_url: Annotated[str, AfterValidator(_validate_token_url)] | None = None
    """For OAUTHBEARER: a token endpoint that supports the client credentials grant."""
    oauth_client_id: str | None = None
    """The client id for the token endpoint."""
    oauth_client_secret: SecretStr | None = None
    """The client secret. Prefer setting it as `SIGSIFT_KAFKA__OAUTH_CLIENT_SECRET`."""
    oauth_client_secret_file: Path | None = None
    """A file that contains `oauth_client_secret`."""
    oauth_scope: str | None = None
    """The scopes to request, separated by spaces."""
    oauth_ca_file: Path | None = None
    """The CA certificates that sign the token endpoint's certificate. The default is the system's
    store."""
    oauth_extensions: dict[ExtensionName, ExtensionValue] = Field(default_factory=dict)
    """SASL extensions to send with the token, such as `logicalCluster`."""

    @property
    def effective_protocol(self) -> str:
        """`security_protocol` or its default, which never sends credentials unencrypted."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_mechanism:
            return "SASL_SSL"
        if self._get_configured_keys("ssl_"):
            return "SSL"
        return "PLAINTEXT"

    @property
    def is_encrypted(self) -> bool:
        """Whether connections to the brokers use TLS."""
        return self.effective_protocol.endswith("SSL")

    @model_validator(mode="after")
    def _check_unused_keys(self) -> Self:
        protocol_condition = f"security_protocol is {self.effective_protocol}"
        mechanism_condition = f"sasl_mechanism is {self.sasl_mechanism}"
        if not self.is_encrypted:
            self._forbid_keys("ssl_", condition=protocol_condition)
        if self.security_protocol in ("PLAINTEXT", "SSL"):
            self._forbid_keys("sasl_", "oauth_", condition=protocol_condition)
        if self.sasl_mechanism == "OAUTHBEARER":
            self._forbid_keys("sasl_username", *_SASL_PASSWORD_KEYS, condition=mechanism_condition)
        elif self.sasl_mechanism:
            self._forbid_keys("oauth_", condition=mechanism_condition)
        if self.oauth_token_file:
            self._forbid_keys(*_TOKEN_ENDPOINT_KEYS, condition="oauth_token_file is set")
        return self

    @model_validator(mode="after")
    def _check_required_keys(self) -> Self:
        has_sasl_protocol = self.effective_protocol.startswith("SASL")
        if has_sasl_protocol or self._get_configured_keys("sasl_", "oauth_"):
            self._require_one_of("sasl_mechanism", required_by="SASL")
        if self.sasl_mechanism == "OAUTHBEARER":
            self._require_one_of(*_TOKEN_SOURCE_KEYS, required_by="OAUTHBEARER")
        elif self.sasl_mechanism:
            self._require_one_of("sasl_username", required_by=self.sasl_mechanism)
            self._require_one_of(*_SASL_PASSWORD_KEYS, required_by=self.sasl_mechanism)
        if self.oauth_token_url:
            self._require_one_of("oauth_client_id", required_by="oauth_token_url")
            self._require_one_of(*_CLIENT_SECRET_KEYS, required_by="oauth_token_url")
        if self._get_configured_keys("ssl_key_"):
            self._require_one_of("ssl_cert_file", required_by="a private key")
        if self._get_configured_keys(*_KEY_PASSWORD_KEYS):
            self._require_one_of(*_KEY_PASSWORD_KEYS, required_by="an encrypted key")
        return self

    @model_validator(mode="after")
    def _check_token_url_is_encrypted(self) -> Self:
        if (
            self.is_encrypted
            and self.oauth_token_url
            and is_unencrypted_remote_url(self.oauth_token_url)
        ):
            raise ValueError("oauth_token_url would receive the secret unencrypted: use https://")
        return self

    def _get_configured_keys(self, *prefixes: str) -> list[str]:
        """Return the keys that start with one of `prefixes` and differ from their default."""
        return [
            key
            for key, field in KafkaSecurityConfig.model_fields.items()
            if key.startswith(prefixes) and getattr(self, key) not in (field.default, {})
        ]

    def _forbid_keys(self, *prefixes: str, condition: str) -> None:
        unused_keys = self._get_configured_keys(*prefixes)
        if unused_keys:
            raise ValueError(f"{unused_keys[0]} has no effect when {condition}: change one of them")

    def _require_one_of(self, *keys: str, required_by: str) -> None:
        configured_keys = [key for key in keys if getattr(self, key) is not None]
        requirement = f"{required_by} needs {' or '.join(keys)}"
        if not configured_keys:
            raise ValueError(requirement)
        if len(configured_keys) > 1:
            raise ValueError(f"{requirement}, not both")
