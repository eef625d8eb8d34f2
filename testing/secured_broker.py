"""Run an Apache Kafka broker that enforces ACLs and has a listener for each kind of security."""

from contextlib import contextmanager

from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    NewTopic,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.x509 import DNSName

from sigsift.connectors.kafka.config import KafkaConnectionConfig
from testing.broker import get_free_port, run_dev_kafka
from testing.certificates import CertificateAuthority
from testing.daemon_harness import create_topics

PASSWORD = "open s3same"

LISTENER_PROTOCOLS = {
    "plaintext": "PLAINTEXT",
    "tls": "SSL",
    "mutual": "SSL",
    "mutual12": "SSL",  # TLS 1.2 rejects a client during the handshake, and TLS 1.3 after it.
    "misnamed": "SSL",  # Its certificate is for another host name.
    "expired": "SSL",
    "redirect": "SSL",  # It advertises the address of "misnamed".
    "sasl": "SASL_SSL",
    "unencrypted": "SASL_PLAINTEXT",
}

SASL_SESSION_SECONDS = 2
"""Clients must authenticate again after this time. It is short so that tests can wait for it."""

SCRAM_ITERATION_COUNT = 4096
"""The minimum that Kafka accepts."""

_JAAS_PACKAGE = "org.apache.kafka.common.security"


class SecuredBroker:
    """A broker whose data and certificates are in `directory`.

    The user `ann` and unauthenticated clients are superusers. Other users start with no ACL.
    """

    def __init__(self, directory):
        self.directory = directory
        self.authority = CertificateAuthority(directory, "authority")
        self._ports = {listener: get_free_port() for listener in LISTENER_PROTOCOLS}
        self._settings = [f"{key}={value}" for key, value in self._build_settings().items()]

    @contextmanager
    def run_broker(self):
        """Run the broker during the block. Entering it again restarts the same cluster."""
        with run_dev_kafka(self._ports["plaintext"], *self._settings) as address:
            self._admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
            yield self
            del self._admin

    def get_address(self, listener):
        """Return the HOST:PORT of `listener`, a key of `LISTENER_PROTOCOLS`."""
        return f"127.0.0.1:{self._ports[listener]}"

    def create_client_factory(self, listener, **config_keys):
        """Return a `KafkaClientFactory` for `listener`, with the `[kafka]` keys `config_keys`."""
        config = KafkaConnectionConfig(bootstrap_servers=self.get_address(listener), **config_keys)
        return config.client_factory

    def create_sasl_client_factory(self, **config_keys):
        """Return a `KafkaClientFactory` for the SASL_SSL listener that trusts the broker's CA."""
        return self.create_client_factory("sasl", **self.ca_keys, **config_keys)

    @property
    def ca_keys(self):
        """The `[kafka]` keys with which a client trusts the broker's CA."""
        return {"ssl_ca_file": self.authority.certificate_file}

    def get_login_keys(self, mechanism="SCRAM-SHA-256", user="ann", password=PASSWORD):
        """Return the `[kafka]` keys with which a client authenticates as `user`."""
        return {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": password}

    def set_password(self, user, password=PASSWORD, mechanism=ScramMechanism.SCRAM_SHA_256):
        """Create or replace the SCRAM credentials of `user`."""
        credential_info = ScramCredentialInfo(mechanism, SCRAM_ITERATION_COUNT)
        upsertion = UserScramCredentialUpsertion(user, credential_info, password.encode())
        self._wait_until_applied(self._admin.alter_user_scram_credentials([upsertion]))

    def grant_acls(self, user, acls):
        """Allow `user` each (operation, resource type, resource name) in `acls`."""
        bindings = [
            AclBinding(
                restype=resource_type,
                name=resource_name,
                resource_pattern_type="literal",
                principal=f"User:{user}",
                host="*",
                operation=operation,
                permission_type="allow",
            )
            for operation, resource_type, resource_name in acls
        ]
        self._wait_until_applied(self._admin.create_acls(bindings))

    def create_user(self, user, acls):
        """Create `user` with `PASSWORD` and `acls`, and return a client factory for that user."""
        self.set_password(user)
        self.grant_acls(user, acls)
        return self.create_sasl_client_factory(**self.get_login_keys(user=user))

    def create_topic(self, topic):
        """Create `topic` with one partition."""
        create_topics(self._admin, [NewTopic(topic, num_partitions=1)])

    def _wait_until_applied(self, futures):
        """Wait until the controller has accepted the changes and the broker has applied them."""
        for future in futures.values():
            future.result()
        # The broker applies changes in order, so once it lists a new topic it has the earlier ones.
        topic_count = len(self._admin.list_topics(timeout=30).topics)
        self.create_topic(f"marker{topic_count}")

    def _build_settings(self):
        listeners = {
            name: f"{name.upper()}://{self.get_address(name)}" for name in LISTENER_PROTOCOLS
        }
        advertised_listeners = listeners | {
            "redirect": f"REDIRECT://{self.get_address('misnamed')}"
        }
        protocols = [f"{name.upper()}:{protocol}" for name, protocol in LISTENER_PROTOCOLS.items()]
        return self._build_listener_settings() | {
            "log.dirs": self.directory / "data",
            "listeners": ",".join([*listeners.values(), "@CONTROLLER@"]),
            "advertised.listeners": ",".join(advertised_listeners.values()),
            "listener.security.protocol.map": ",".join([*protocols, "CONTROLLER:PLAINTEXT"]),
            "num.network.threads": 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.authority.issue_certificate("broker"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate_file,
            "connections.max.reauth.ms": SASL_SESSION_SECONDS * 1000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:ann;User:CN=ann",
        }

    def _build_listener_settings(self):
        misnamed_pem = self.authority.issue_certificate("misnamed", DNSName("elsewhere.invalid"))
        expired_pem = self.authority.issue_certificate("expired", valid_days=-1)
        plain_jaas = f'{_JAAS_PACKAGE}.plain.PlainLoginModule required user_ann="{PASSWORD}";'
        scram_jaas = f"{_JAAS_PACKAGE}.scram.ScramLoginModule required;"
        oauth_jaas = f"{_JAAS_PACKAGE}.oauthbearer.OAuthBearerLoginModule required;"
        settings = {
            "mutual.ssl.client.auth": "required",
            "mutual12.ssl.client.auth": "required",
            "mutual12.ssl.enabled.protocols": "TLSv1.2",
            "misnamed.ssl.keystore.location": misnamed_pem,
            "expired.ssl.keystore.location": expired_pem,
            "sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "sasl.plain.sasl.jaas.config": plain_jaas,
            "sasl.scram-sha-256.sasl.jaas.config": scram_jaas,
            "sasl.scram-sha-512.sasl.jaas.config": scram_jaas,
            "sasl.oauthbearer.sasl.jaas.config": oauth_jaas,
            "unencrypted.sasl.enabled.mechanisms": "PLAIN",
            "unencrypted.plain.sasl.jaas.config": plain_jaas,
        }
        return {f"listener.name.{key}": value for key, value in settings.items()}
