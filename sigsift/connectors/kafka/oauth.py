"""Get SASL OAUTHBEARER tokens from a file, or with the client credentials grant of RFC 6749."""

from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING
from urllib.parse import quote_plus

from pydantic import BaseModel, Field, ValidationError

from sigsift.connectors.credentials import (
    create_ssl_context,
    describe_certificate_error,
    read_secret,
    resolve_secret,
)
from sigsift.connectors.kafka.security_config import KafkaSecurityConfig
from sigsift.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from httpx2 import Response

TOKEN_REQUEST_TIMEOUT_SECONDS = 3.0
"""The request blocks a Kafka connection attempt, so this is below `REQUEST_TIMEOUT_MS`."""

DEFAULT_TOKEN_LIFETIME_SECONDS = 60.0
"""Assumed for a token with no stated lifetime. It is short, because the real one may be short."""

RENEWAL_LIFETIME_FRACTION = 0.75
"""The fraction of a token's lifetime after which a new one is requested.

librdkafka asks for a token again at 0.8 of the lifetime, and kafka-python at 0.85 or later. Both
must then receive a new one.
"""

_RETRIABLE_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_REJECTION_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


@dataclass(frozen=True)
class OAuthToken:
    """An access token. Its `repr` omits the value."""

    value: str = field(repr=False)
    expires_at: float
    """In seconds on the monotonic clock."""


class _TokenResponse(BaseModel):
    """The body of a token endpoint's successful response."""

    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float | None = Field(None, gt=0, allow_inf_nan=False)


class OAuthTokenSource:
    """Provides the current token. It caches a token from the endpoint, but not one from a file."""

    def __init__(self, config: KafkaSecurityConfig) -> None:
        self._config = config
        self._cached_token: OAuthToken | None = None
        self._renew_at = 0.0

    def get_token(self) -> OAuthToken:
        """Return the current token. This may block on a request to the token endpoint.

        Raises `UnavailableError` if a retry may succeed, and `InputError` otherwise.
        """
        if self._config.oauth_token_file:
            return _read_token_file(self._config.oauth_token_file)
        if self._cached_token is None or monotonic() >= self._renew_at:
            requested_at = monotonic()
            response = _parse_token_response(_request_token(self._config))
            lifetime_seconds = response.expires_in or DEFAULT_TOKEN_LIFETIME_SECONDS
            self._cached_token = OAuthToken(response.access_token, requested_at + lifetime_seconds)
            self._renew_at = requested_at + RENEWAL_LIFETIME_FRACTION * lifetime_seconds
        return self._cached_token

    def invalidate_token(self) -> None:
        """Make the next `get_token` request a new token."""
        self._renew_at = 0.0


def _read_token_file(path: Path) -> OAuthToken:
    value = read_secret(path, "kafka.oauth_token_file").strip()
    return OAuthToken(value, monotonic() + DEFAULT_TOKEN_LIFETIME_SECONDS)


def _request_token(config: KafkaSecurityConfig) -> "Response":
    import httpx2  # Slow to import, and few configs need it.

    client_secret = resolve_secret(
        config.oauth_client_secret, config.oauth_client_secret_file, "kafka.oauth_client_secret"
    )
    form = {"grant_type": "client_credentials"}
    if config.oauth_scope:
        form["scope"] = config.oauth_scope
    try:
        return httpx2.post(
            str(config.oauth_token_url),
            data=form,
            auth=(quote_plus(str(config.oauth_client_id)), quote_plus(client_secret)),
            verify=create_ssl_context(config.oauth_ca_file, "kafka.oauth_ca_file"),
            timeout=TOKEN_REQUEST_TIMEOUT_SECONDS,
        )
    except httpx2.HTTPError as error:
        reason = describe_certificate_error(error)
        if reason:
            raise InputError(
                f"The certificate of kafka.oauth_token_url is not trusted: {reason}. "
                "Check the URL, or set kafka.oauth_ca_file to the CA that signed it."
            ) from None
        raise UnavailableError(
            f"No token endpoint answers at kafka.oauth_token_url ({type(error).__name__})."
        ) from None


def _parse_token_response(response: "Response") -> _TokenResponse:
    """Return the parsed body. Errors omit the body, which may contain the secret or a token."""
    summary = f"The token endpoint at kafka.oauth_token_url returned HTTP {response.status_code}"
    if response.is_server_error or response.status_code in _RETRIABLE_STATUSES:
        raise UnavailableError(f"{summary}.")
    if response.status_code in _REJECTION_STATUSES:
        raise InputError(
            f"{summary}. Check kafka.oauth_client_id, oauth_client_secret and oauth_scope."
        )
    try:
        return _TokenResponse.model_validate_json(response.content)
    except ValidationError:
        raise InputError(f"{summary} with no valid access_token. Check the URL.") from None
