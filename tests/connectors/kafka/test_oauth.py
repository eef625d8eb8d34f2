"""Caching of OAuth tokens, and the errors of a token endpoint. These tests need no broker."""

from time import monotonic

import pytest

from sigsift.connectors.kafka import oauth
from sigsift.connectors.kafka.security_config import KafkaSecurityConfig
from sigsift.errors import InputError, UnavailableError
from testing.broker import get_free_port
from testing.kafka_clients import format_traceback, get_librdkafka_settings
from testing.token_issuer import TOKEN_LIFETIME_SECONDS, TokenIssuer, serve_in_thread

SECRET = "s3cret"


@pytest.fixture
def issuer(authority):
    with serve_in_thread(TokenIssuer(authority)) as issuer:
        yield issuer


@pytest.fixture
def token_source(issuer):
    return oauth.OAuthTokenSource(KafkaSecurityConfig(**issuer.config_keys))


def test_token_is_cached_for_three_quarters_of_its_lifetime(issuer, token_source, monkeypatch):
    assert TOKEN_LIFETIME_SECONDS == 600
    start_time = monotonic()
    request_counts = []
    for elapsed_seconds in (0, 440, 460, 470):
        now = start_time + elapsed_seconds
        monkeypatch.setattr(oauth, "monotonic", lambda now=now: now)
        assert token_source.get_token().expires_at > now
        request_counts.append(len(issuer.received_forms))
    assert request_counts == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("status", "body", "expected_error"),
    [
        (429, {}, UnavailableError),
        (502, SECRET, UnavailableError),
        (400, {"error": "invalid_scope", "error_description": SECRET}, InputError),
        (404, SECRET, InputError),
        (200, {"id_token": SECRET}, InputError),
        (200, {"access_token": f"{SECRET}\x01"}, InputError),
    ],
)
def test_endpoint_error_is_retriable_only_if_it_is_temporary(
    issuer, token_source, status, body, expected_error
):
    issuer.queued_responses = [(status, body)]
    with pytest.raises(expected_error, match=f"HTTP {status}") as error:
        token_source.get_token()
    assert SECRET not in format_traceback(error)


def test_endpoint_that_is_not_listening_is_unavailable(issuer):
    closed_url = f"http://127.0.0.1:{get_free_port()}/token"
    config_keys = issuer.config_keys | {"oauth_token_url": closed_url}
    with pytest.raises(UnavailableError, match="No token endpoint answers"):
        get_librdkafka_settings(**config_keys)
