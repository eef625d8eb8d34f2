"""Test the Schema Registry's login and certificate."""

import base64
import logging
import traceback

import pytest

from sigsift.config.loader import load_config
from sigsift.config.schema import Config
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.schema_registry import RegistryParser
from sigsift.errors import InputError
from testing.certificates import CertificateAuthority
from testing.schema_registry import StubRegistry
from testing.token_issuer import serve_in_thread

SECRET = "s3cret"


def make_framed_payload(schema_id):
    return b"\0" + schema_id.to_bytes(4) + b'{"rpm": 1}'


def get_received_login(registry):
    return base64.b64decode(registry.authorization.removeprefix("Basic ")).decode()


@pytest.fixture
def authority(tmp_path):
    return CertificateAuthority(tmp_path, "authority")


@pytest.fixture
def tls_registry(authority):
    """A registry behind TLS, with JSON schemas 1 and 2."""
    registry = StubRegistry()
    authority.enable_tls(registry)
    for schema_text in ("{}", "true"):
        registry.register_schema("s", {"schemaType": "JSON", "schema": schema_text})
    with serve_in_thread(registry):
        yield registry


@pytest.fixture
def tls_settings(tls_registry, authority):
    """The `[input]` settings that connect to `tls_registry`."""
    url = tls_registry.url.replace("http:", "https:")
    return {"registry": url, "registry_ca_file": authority.certificate_file}


def test_password_file_is_read_again_for_each_schema(tls_registry, tls_settings, tmp_path):
    password_file = tmp_path / "password"
    password_file.write_text("\ufeffp@ss:/1\r\n", "utf-8")
    config = InputFormatConfig(
        **tls_settings, registry_username="ann", registry_password_file=password_file
    )
    parser = RegistryParser(config)
    assert parser.parse_payload(make_framed_payload(1)) == {"rpm": 1}
    assert get_received_login(tls_registry) == "ann:p@ss:/1"
    password_file.write_text("second\n")
    parser.parse_payload(make_framed_payload(2))
    assert get_received_login(tls_registry) == "ann:second"


@pytest.mark.parametrize("status", [401, 403])
def test_refused_login_raises_and_its_password_is_never_shown(
    tls_registry, tls_settings, status, caplog
):
    caplog.set_level(logging.DEBUG)
    url = tls_settings["registry"].replace("//", f"//ann:{SECRET}%2F@")
    config = InputFormatConfig(**tls_settings | {"registry": url})
    tls_registry.outage = status
    with pytest.raises(InputError, match=f"HTTP {status}. Check input.registry_username") as error:
        RegistryParser(config).parse_payload(make_framed_payload(1))
    assert get_received_login(tls_registry) == f"ann:{SECRET}/"
    traceback_text = "".join(traceback.format_exception(error.value))
    for output in (traceback_text, caplog.text, repr(config), config.model_dump_json()):
        assert SECRET not in output


def test_untrusted_certificate_raises_before_any_request(tls_registry, tls_settings, tmp_path):
    other_authority = CertificateAuthority(tmp_path, "other")
    config = InputFormatConfig(
        **tls_settings | {"registry_ca_file": other_authority.certificate_file}
    )
    with pytest.raises(InputError, match=r"not trusted.*registry_ca_file"):
        RegistryParser(config).parse_payload(make_framed_payload(1))
    assert tls_registry.request_count == 0


def test_unencrypted_password_for_another_host_must_be_allowed_explicitly():
    url = f"http://ann:{SECRET}@registry.invalid:8081"  # The constructor makes no request.
    with pytest.raises(InputError, match="registry_unencrypted = true"):
        RegistryParser(InputFormatConfig(registry=url))
    RegistryParser(InputFormatConfig(registry=url, registry_unencrypted=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"registry": f"ann:{SECRET}@r:8081"}, "should be http"),
        ({"registry": f"https://ann:{SECRET}/x@r:8081"}, "percent-encoded"),
        ({"registry": f"https://ann:1#{SECRET}@r:8081"}, "percent-encoded"),
        ({"registry": f"https://ann:[{SECRET}]@r:8081"}, "percent-encoded"),
        ({"registry": "https://r", "registry_password": SECRET}, "goes with one of"),
        ({"registry_username": "ann", "registry_password": SECRET}, "needs a registry"),
    ],
)
def test_error_for_invalid_settings_omits_the_password(settings, message):
    with pytest.raises(InputError, match=message) as error:
        load_config(Config, None, {f"input.{key}": value for key, value in settings.items()})
    assert SECRET not in "".join(traceback.format_exception(error.value))
