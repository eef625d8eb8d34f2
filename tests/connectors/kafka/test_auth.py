"""Loading of password and certificate files. These tests need no broker."""

import pytest

from sigsift.connectors.kafka.config import KafkaConnectionConfig
from sigsift.errors import InputError
from testing.broker import get_free_port
from testing.kafka_clients import format_traceback, get_librdkafka_settings

SECRET = "s3cret"


def load_password_file(path):
    """Return the password that a client would send with `sasl_password_file = path`."""
    settings = get_librdkafka_settings(
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="PLAIN",
        sasl_username="ann",
        sasl_password_file=path,
    )
    return settings["sasl.password"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_ending", ["", "\n", "\r\n", "\n\n"])
def test_password_file_is_read_in_any_common_encoding(tmp_path, encoding, line_ending):
    path = tmp_path / "password"
    path.write_bytes(f"pâté #1{line_ending}".encode(encoding))
    assert load_password_file(path) == "pâté #1"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(None, "No such file", id="absent"),
        pytest.param(b"\n", "one line", id="empty"),
        pytest.param(b"ann\ns3cret\n", "one line", id="two_lines"),
        pytest.param(b"s3cret\xe9", "UTF-8", id="latin_1"),
        pytest.param(b"s3cret" * 200_000, "over 1 MiB", id="too_large"),
    ],
)
def test_error_for_invalid_password_file_names_the_key_only(tmp_path, content, message):
    path = tmp_path / SECRET  # As if the password had been entered instead of the file's name.
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"kafka.sasl_password_file: .*{message}") as error:
        load_password_file(path)
    assert SECRET not in format_traceback(error)


def test_invalid_certificate_files_are_rejected_even_if_the_broker_is_down(authority):
    encrypted_pem = authority.issue_certificate("ann", password=SECRET)
    other_pem = authority.issue_certificate("bo")
    cases = [
        ({"ssl_ca_file": other_pem.with_suffix(".key")}, "ssl_ca_file: .* PEM"),
        ({"ssl_cert_file": other_pem.with_suffix(".absent")}, "ssl_cert_file: .*No such file"),
        ({"ssl_cert_file": other_pem.with_suffix(".crt")}, "its own key"),
        ({"ssl_cert_file": encrypted_pem, "ssl_key_file": other_pem}, "its own key"),
        ({"ssl_cert_file": encrypted_pem}, "ssl_key_password"),
        ({"ssl_cert_file": encrypted_pem, "ssl_key_password": "other"}, "ssl_key_password"),
    ]
    for invalid_keys, message in cases:
        config_keys = {"ssl_ca_file": authority.certificate_file} | invalid_keys
        address = f"127.0.0.1:{get_free_port()}"
        config = KafkaConnectionConfig(bootstrap_servers=address, **config_keys)
        with pytest.raises(InputError, match=message):
            config.client_factory.describe_topic("a")
