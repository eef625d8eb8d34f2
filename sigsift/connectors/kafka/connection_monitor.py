"""Record why connections to brokers fail, so that the calling thread can raise the reason.

kafka-python retries a wrong password or certificate indefinitely. It reports a timeout during
bootstrap and nothing in a running consumer, exactly as it does for an unavailable broker.
"""

import ssl
from dataclasses import dataclass, field
from time import monotonic

from kafka import errors

from sigsift.connectors.kafka.auth import KafkaCredentials
from sigsift.connectors.kafka.diagnostics import Address, diagnose_listener
from sigsift.errors import InputError, SigsiftError, UnavailableError


@dataclass(frozen=True)
class ConnectionAttempt:
    """One attempt to connect and authenticate to a broker."""

    address: Address
    started_at: float = field(default_factory=monotonic)


class ConnectionMonitor:
    """Holds the latest connection error of each broker, for all clients of one cluster.

    The clients' I/O threads record errors, and the calling thread raises them. An `InputError` is
    a rejection that a retry will not fix. An `UnavailableError` is temporary.
    """

    def __init__(self, credentials: KafkaCredentials) -> None:
        self._credentials = credentials
        self._errors: dict[Address, SigsiftError] = {}
        self._first_rejected_at: dict[Address, float] = {}

    def find_error(self, error_type: type[SigsiftError]) -> SigsiftError | None:
        """Return a recorded error of `error_type`, or None."""
        for error in self._errors.copy().values():  # An I/O thread may modify the original.
            if isinstance(error, error_type):
                return error
        return None

    def raise_recorded_error(self, error_type: type[SigsiftError]) -> None:
        """If an error of `error_type` is recorded, clear all errors and raise that one."""
        error = self.find_error(error_type)
        if error is not None:
            self._errors.clear()
            raise error from None

    def record_success(self, address: Address) -> None:
        """Clear the failures of the broker at `address`, which has accepted a connection."""
        self._errors.pop(address, None)
        self._first_rejected_at.pop(address, None)

    def record_failure(
        self,
        attempt: ConnectionAttempt,
        error: Exception,
        *,
        should_probe: bool,
        ssl_context: ssl.SSLContext | None,
    ) -> None:
        """Record the reason for `error`, if one can be determined.

        If `should_probe` is true and `error` gives no reason, this blocks to probe the listener.
        """
        address = attempt.address
        if error.args and isinstance(error.args[0], SigsiftError):
            # Loading the credentials failed, and the error was wrapped for kafka-python.
            self._errors[address] = error.args[0]
        elif isinstance(error, errors.SaslAuthenticationFailedError):
            self._record_sasl_rejection(attempt)
        elif should_probe:
            diagnosis = diagnose_listener(address, self._credentials.config, ssl_context)
            if diagnosis:
                self._errors[address] = InputError(f"{_describe_broker(address)} {diagnosis}")

    def _record_sasl_rejection(self, attempt: ConnectionAttempt) -> None:
        """Record rejected credentials, as final only if the attempt began after a rejection.

        The first rejection is temporary because the secret may have just been rotated. The message
        omits the broker's text, which could repeat the credentials.
        """
        address = attempt.address
        first_rejected_at = self._first_rejected_at.setdefault(address, monotonic())
        error_type = InputError if attempt.started_at > first_rejected_at else UnavailableError
        self._credentials.token_source.invalidate_token()
        mechanism = self._credentials.config.sasl_mechanism
        if mechanism == "OAUTHBEARER":
            remedy = "the token's expiry, issuer, audience and scope, and kafka.oauth_extensions"
        else:
            remedy = "kafka.sasl_username, sasl_password and sasl_mechanism"
        self._errors[address] = error_type(
            f"{_describe_broker(address)} rejects the credentials for SASL {mechanism}. "
            f"Check {remedy}."
        )


def _describe_broker(address: Address) -> str:
    host, port = address
    return f"The broker at {host}:{port}"
