"""Probe a listener that closed a connection, to tell a wrong security config from an outage.

A broker closes the connection if it requires TLS, SASL or a client certificate, but so does a
proxy whose broker is unavailable. The probe asks the listener for its SASL mechanisms, with and
without TLS, and sends no secret. Only a response is evidence of a wrong config: no response is
treated as an outage.
"""

import re
import socket
import ssl
import struct
from contextlib import ExitStack, suppress

from sigsift.connectors.credentials import describe_certificate_error
from sigsift.connectors.kafka.security_config import KafkaSecurityConfig

Address = tuple[str, int]

_ProbeResult = list[str] | OSError
"""The listener's SASL mechanisms (none if it has no SASL), or the error that prevented a reply."""

PROBE_TIMEOUT_SECONDS = 1.0
"""Up to two probes block a client's I/O thread, and should end within `REQUEST_TIMEOUT_MS`."""

_CORRELATION_ID = b"sift"

_HANDSHAKE_REQUEST = struct.pack(
    ">ihh4shh1s",
    13,  # The size of the remaining fields, in bytes.
    17,  # The API key of SaslHandshake.
    1,  # The API version.
    _CORRELATION_ID,
    -1,  # A null client id.
    1,  # The length of the mechanism's name.
    b"?",  # A mechanism that no broker has, so that the response lists the enabled ones.
)

_RESPONSE_HEADER = struct.Struct(">I4s")
"""The size of the rest of the response, and the correlation id."""

_MECHANISMS_OFFSET_BYTES = 6
"""The response's body starts with an int16 error code and an int32 mechanism count."""

_MIN_RESPONSE_BYTES = len(_CORRELATION_ID) + _MECHANISMS_OFFSET_BYTES

_MAX_RESPONSE_BYTES = 1024
"""Larger than any list of mechanisms. It bounds the read from a peer that is not a broker."""

_NAME_MISMATCH_CODES = (62, 64)
"""OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH."""

_REJECTION_ALERTS = re.compile(
    "certificate|unknown ca|access denied|handshake fail|protocol version"
)
"""The TLS alerts that indicate a wrong config and not an outage."""


def diagnose_listener(
    address: Address, config: KafkaSecurityConfig, ssl_context: ssl.SSLContext | None
) -> str | None:
    """Return why the listener rejects `config`, or None if there is no evidence that it does.

    The text completes a sentence that starts with "The broker at HOST:PORT".
    """
    result = _probe_listener(address, ssl_context)
    if isinstance(result, list):
        return _diagnose_sasl_mismatch(result, config)
    if ssl_context is None:
        return _diagnose_missing_tls(address)
    return _diagnose_tls_error(result, config) or _diagnose_plaintext_listener(address, config)


def _probe_listener(address: Address, ssl_context: ssl.SSLContext | None) -> _ProbeResult:
    """Send a SaslHandshake request on a new connection."""
    try:
        with ExitStack() as stack:
            connection = socket.create_connection(address, PROBE_TIMEOUT_SECONDS)
            stack.enter_context(connection)
            if ssl_context:
                host = address[0].rstrip(".")
                connection = ssl_context.wrap_socket(connection, server_hostname=host)
                stack.enter_context(connection)
            # In TLS 1.3 the send can fail while the alert that gives the reason is still unread.
            with suppress(OSError):
                connection.sendall(_HANDSHAKE_REQUEST)
            response = stack.enter_context(connection.makefile("rb"))
            header = response.read(_RESPONSE_HEADER.size).ljust(_RESPONSE_HEADER.size)
            size, correlation_id = _RESPONSE_HEADER.unpack(header)
            has_valid_size = _MIN_RESPONSE_BYTES <= size <= _MAX_RESPONSE_BYTES
            if correlation_id != _CORRELATION_ID or not has_valid_size:
                return ConnectionError()
            body = response.read(size - len(_CORRELATION_ID))
    except OSError as error:
        return error
    return re.findall(r"[A-Z][A-Z0-9_-]+", body[_MECHANISMS_OFFSET_BYTES:].decode("latin-1"))


def _diagnose_sasl_mismatch(mechanisms: list[str], config: KafkaSecurityConfig) -> str | None:
    if mechanisms and config.sasl_mechanism not in mechanisms:
        choices = " or ".join(sorted(mechanisms))
        return f"requires SASL authentication. Set kafka.sasl_mechanism to {choices}."
    if config.sasl_mechanism and not mechanisms:
        return "has no SASL on this port. Use its SASL port, or remove the SASL keys."
    return None


def _diagnose_tls_error(error: OSError, config: KafkaSecurityConfig) -> str | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _NAME_MISMATCH_CODES:
            remedy = "Connect to it by a host name that its certificate lists."
        else:
            remedy = "kafka.ssl_ca_file should contain the CA that signed it."
        reason = describe_certificate_error(error)
        return f"has a certificate that is not trusted: {reason}. {remedy}"
    alert = _get_tls_alert(error)
    if not _REJECTION_ALERTS.search(alert):
        return None
    if alert == "protocol version":
        return "supports neither TLS 1.2 nor 1.3. Enable one of them on the broker."
    if config.ssl_cert_file:
        return (
            f"rejects the client certificate (TLS alert: {alert}). Check that kafka.ssl_cert_file "
            "has not expired, and is signed by a CA that the broker trusts."
        )
    return (
        f"rejects TLS without a client certificate (TLS alert: {alert}). "
        "Set kafka.ssl_cert_file and ssl_key_file."
    )


def _diagnose_missing_tls(address: Address) -> str | None:
    """Detect a TLS listener: a client that trusts no CA fails to verify its certificate."""
    result = _probe_listener(address, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    if isinstance(result, OSError) and describe_certificate_error(result):
        return (
            'expects TLS. Set kafka.security_protocol to "SSL", or to "SASL_SSL" with credentials, '
            "and set kafka.ssl_ca_file if the broker's CA is private."
        )
    return None


def _diagnose_plaintext_listener(address: Address, config: KafkaSecurityConfig) -> str | None:
    """Detect a listener without TLS: it responds to an unencrypted probe."""
    result = _probe_listener(address, None)
    if isinstance(result, OSError):
        return None
    if result and config.sasl_mechanism:
        alternative = 'send credentials unencrypted with kafka.security_protocol = "SASL_PLAINTEXT"'
    else:
        alternative = "remove the TLS and SASL keys"
    return f"has no TLS on this port. Use its TLS port, or {alternative}."


def _get_tls_alert(error: OSError) -> str:
    """Return the TLS alert that the peer sent, such as "unknown ca", or "" if it sent none."""
    reason = str(getattr(error, "reason", ""))
    _, _, alert = reason.partition("_ALERT_")
    return alert.replace("_", " ").lower()
