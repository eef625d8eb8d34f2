"""The keys of the `[kafka]` section that every client needs to connect to the cluster."""

from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from sigsift.config_base import ConfigSection, parse_address
from sigsift.connectors.kafka.security_config import KafkaSecurityConfig

if TYPE_CHECKING:
    from sigsift.connectors.kafka.client_factory import KafkaClientFactory


def _normalize_servers(value: object) -> object:
    """Validate a list or comma-separated string of addresses, and return it as such a string."""
    servers = value.split(",") if isinstance(value, str) else value
    if not isinstance(servers, list):
        return value
    addresses = [str(server) for server in servers]
    for address in addresses:
        if "/" in address or "@" in address:  # The error omits it: it may contain a password.
            raise ValueError(
                "should be HOST:PORT alone: set the protocol with security_protocol, and the "
                "credentials with the sasl_ keys"
            )
        parse_address(address)
    return ",".join(addresses)


BootstrapServers = Annotated[str, BeforeValidator(_normalize_servers)]

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
"""The characters and the length that Kafka allows in a topic name."""


class _BrokerAddressConfig(ConfigSection):
    """A separate base class, so that these keys are listed before the security keys."""

    bootstrap_servers: BootstrapServers
    """A broker's HOST:PORT, or a comma-separated list of them."""
    api_version: tuple[int, int] | None = None
    """The broker's version, for a broker that does not support version detection."""


class KafkaConnectionConfig(KafkaSecurityConfig, _BrokerAddressConfig):
    """The addresses and security settings of a Kafka cluster."""

    @property
    def client_factory(self) -> "KafkaClientFactory":
        """A new factory for clients of this cluster."""
        # Imported here so that `sigsift select`, which reads this config, does not load Kafka.
        from sigsift.connectors.kafka.client_factory import KafkaClientFactory

        return KafkaClientFactory(self.bootstrap_servers, self.api_version, security=self)
