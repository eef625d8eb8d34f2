"""Load secrets and certificates for Kafka, the OAuth token endpoint and the Schema Registry.

Errors name the config key but never its value, because the value may be a secret that was entered
under the wrong key.
"""

import codecs
import ssl
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from sigsift.errors import InputError

MAX_FILE_BYTES = 1 << 20
"""Larger than a CA bundle, yet small enough that a wrong path cannot exhaust memory."""


def read_credential_file(path: Path, key: str) -> bytes:
    """Return the content of the secret or certificate file that the config key `key` names."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{key}: the file cannot be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{key}: the file is over {MAX_FILE_BYTES >> 20} MiB, the limit for a secret or "
            "certificate. Check the path."
        )
    return content


def read_secret(path: Path, key: str) -> str:
    """Return the single line of a secret file in UTF-8, or in UTF-16 as PowerShell writes it."""
    content = read_credential_file(path, key)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{key}: the file should be UTF-8 text.") from None
    return _parse_secret(text, key)


def resolve_secret(value: SecretStr | None, path: Path | None, key: str) -> str:
    """Return the current secret from the file at `path`, or else from `value`, or else "".

    `key` is the config key of `value`. The config key of `path` is `key` + "_file".
    """
    if path:
        return read_secret(path, f"{key}_file")
    if value is None:
        return ""
    return _parse_secret(value.get_secret_value(), key)


def _parse_secret(text: str, key: str) -> str:
    r"""Strip the byte order mark and line endings, and require one line of valid text.

    >>> _parse_secret("\ufeffopen sesame\r\n", "password")
    'open sesame'
    """
    line = text.removeprefix("\ufeff").strip("\r\n")
    if not line or any(map(_is_control_or_surrogate, line)):
        raise InputError(f"{key}: should contain only the secret, as one line of text.")
    return line


def _is_control_or_surrogate(character: str) -> bool:
    return character < " " or "\ud800" <= character <= "\udfff"


def create_ssl_context(ca_file: Path | None, key: str) -> ssl.SSLContext:
    """Return a client context that verifies certificates and host names.

    It trusts only the authorities in `ca_file`, or the system's store if `ca_file` is None.
    """
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise InputError(f"{key}: the file should contain certificates in PEM format.") from None
    except OSError as error:
        raise InputError(f"{key}: the file cannot be read: {error.strerror}.") from None


def describe_certificate_error(error: BaseException | None) -> str | None:
    """Return OpenSSL's reason if a failed certificate verification caused `error`, else None."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error.verify_message.rstrip(".")
        error = error.__cause__ or error.__context__
    return None


def is_unencrypted_remote_url(url: str) -> bool:
    """Return whether a request to `url` leaves this host unencrypted.

    >>> [is_unencrypted_remote_url(url) for url in ("https://a.example", "http://[::1]:80", "http://a.example")]
    [False, False, True]
    """
    parts = urlsplit(url)
    try:
        is_loopback = ip_address(parts.hostname or "").is_loopback
    except ValueError:
        is_loopback = parts.hostname == "localhost"
    return parts.scheme != "https" and not is_loopback


def is_http_url(url: str) -> bool:
    """Return whether `url` is an HTTP or HTTPS URL with a host.

    An unescaped "/", "?" or "#" in a password ends the host part early, so that part of the
    credentials is parsed as the host. Such a URL has its "@" after the host, and is rejected.
    """
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    if not has_address or "@" in parts.path + parts.query + parts.fragment:
        return False
    return parts.scheme in ("http", "https") and url.isprintable()
