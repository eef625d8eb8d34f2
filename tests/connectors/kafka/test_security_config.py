"""Validation of the security keys and the broker addresses in the `[kafka]` section."""

import pytest

from sigsift.cli.commands.replay import ReplayConfig
from sigsift.config.loader import load_config
from sigsift.errors import InputError
from testing.kafka_clients import PLACEHOLDER_ADDRESS, format_traceback

SECRET = "s3cret"
PLAIN_TOML = f'sasl_mechanism = "PLAIN"\nsasl_username = "ann"\nsasl_password = "{SECRET}"\n'
UNENCRYPTED_TOML = PLAIN_TOML + 'security_protocol = "SASL_PLAINTEXT"\n'
OAUTH_TOML = (
    f'sasl_mechanism = "OAUTHBEARER"\noauth_client_id = "a"\noauth_client_secret = "{SECRET}"\n'
)


@pytest.fixture
def load_kafka_config(tmp_path):
    """A function that loads a `[kafka]` section from TOML text."""

    def load_section(toml):
        path = tmp_path / "sigsift.toml"
        path.write_text(f"[kafka]\n{toml}")
        overrides = {"kafka.bootstrap_servers": PLACEHOLDER_ADDRESS}
        return load_config(ReplayConfig, path, overrides).kafka

    return load_section


@pytest.mark.parametrize(
    ("toml", "expected_protocol"),
    [
        ("", "PLAINTEXT"),
        ('ssl_ca_file = "ca.pem"', "SSL"),
        ("ssl_check_hostname = false", "SSL"),
        (PLAIN_TOML, "SASL_SSL"),
        (PLAIN_TOML + 'security_protocol = "sasl_plaintext"', "SASL_PLAINTEXT"),
    ],
)
def test_credentials_are_encrypted_by_default(load_kafka_config, toml, expected_protocol):
    assert load_kafka_config(toml).effective_protocol == expected_protocol


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (
            PLAIN_TOML + 'security_protocol = "PLAINTEXT"',
            "no effect when security_protocol is PLAINTEXT",
        ),
        (PLAIN_TOML + 'security_protocol = "SSL"', "no effect when security_protocol is SSL"),
        (UNENCRYPTED_TOML + 'ssl_ca_file = "a"', "ssl_ca_file has no effect"),
        (PLAIN_TOML + 'sasl_password_file = "a"', "sasl_password or sasl_password_file, not both"),
        (
            PLAIN_TOML + 'oauth_scope = "a"',
            "oauth_scope has no effect when sasl_mechanism is PLAIN",
        ),
        (PLAIN_TOML.replace('sasl_mechanism = "PLAIN"', ""), "SASL needs sasl_mechanism"),
        (PLAIN_TOML.replace('sasl_username = "ann"', ""), "PLAIN needs sasl_username"),
        (PLAIN_TOML.replace("PLAIN", "GSSAPI"), "sasl_mechanism: should be 'PLAIN'"),
        (PLAIN_TOML.replace("password", "pasword"), 'Closest: "kafka.sasl_password"'),
        (
            PLAIN_TOML.replace(f'"{SECRET}"', f'["{SECRET}"]'),
            "sasl_password: should be a valid string",
        ),
        (PLAIN_TOML.replace(f'"{SECRET}"', SECRET), "line 4"),
        ('security_protocol = "SASL_SSL"', "SASL needs sasl_mechanism"),
        (f'ssl_key_password = "{SECRET}"', "a private key needs ssl_cert_file"),
        (OAUTH_TOML, "needs oauth_token_url or oauth_token_file"),
        (OAUTH_TOML + 'oauth_token_file = "a"', "oauth_client_id has no effect"),
        (OAUTH_TOML + 'oauth_token_url = "http://id.invalid/token"', "unencrypted: use https"),
        (OAUTH_TOML + f'oauth_token_url = "https://a:{SECRET}@id.invalid"', "no user or password"),
    ],
)
def test_error_for_invalid_keys_names_them_and_omits_the_secret(load_kafka_config, toml, message):
    with pytest.raises(InputError, match=message) as error:
        load_kafka_config(toml)
    assert SECRET not in format_traceback(error)


@pytest.mark.parametrize("servers", [f"ann:{SECRET}@broker:9092", "SASL_SSL://broker:9092"])
def test_url_in_bootstrap_servers_is_rejected(servers):
    with pytest.raises(InputError, match="HOST:PORT alone") as error:
        load_config(ReplayConfig, None, {"kafka.bootstrap_servers": servers})
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("password", ["12345", "null", "true", '{"a": 1}', "[x", '"q"', " é= "])
def test_password_in_the_environment_is_not_parsed_as_json(
    load_kafka_config, monkeypatch, password
):
    for variable_value in (password, f"{password}\n"):
        monkeypatch.setenv("SIGSIFT_KAFKA__SASL_PASSWORD", variable_value)
        settings = load_kafka_config(UNENCRYPTED_TOML).client_factory.get_librdkafka_settings()
        assert settings["sasl.password"] == password


def test_repr_and_dump_omit_the_secret(load_kafka_config):
    config = load_kafka_config(PLAIN_TOML)
    assert SECRET not in f"{config!r} {config.client_factory!r} {config.model_dump_json()}"
