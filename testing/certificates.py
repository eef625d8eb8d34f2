"""Create temporary certificate authorities and certificates for TLS tests."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

LOOPBACK_ADDRESS = x509.IPAddress(ip_address("127.0.0.1"))

BACKDATE_DAYS = 2
"""Validity starts this long ago, so that a certificate can have expired yesterday."""

_CA_KEY_USAGE = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class CertificateAuthority:
    """A self-signed CA that writes its files to `directory`. `file` is its own certificate."""

    def __init__(self, directory, name):
        self._directory = directory
        self._subject = _create_subject(name)
        self._private_key = _generate_private_key()
        extensions = [x509.BasicConstraints(ca=True, path_length=None), _CA_KEY_USAGE]
        certificate = self._sign_certificate(
            self._subject, self._private_key.public_key(), extensions, valid_days=1
        )
        self.certificate_file = directory / f"{name}.crt"
        self.certificate_file.write_bytes(certificate)

    def issue_certificate(self, name, host=LOOPBACK_ADDRESS, valid_days=1, password=None):
        """Write NAME.crt, NAME.key and NAME.pem, which contains both. Return the path of NAME.pem.

        A negative `valid_days` gives an expired certificate. `password` encrypts the key.
        """
        private_key = _generate_private_key()
        extensions = [x509.SubjectAlternativeName([host])]
        certificate_pem = self._sign_certificate(
            _create_subject(name), private_key.public_key(), extensions, valid_days
        )
        if password:
            encryption = serialization.BestAvailableEncryption(password.encode())
        else:
            encryption = serialization.NoEncryption()
        key_pem = private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)
        (self._directory / f"{name}.crt").write_bytes(certificate_pem)
        (self._directory / f"{name}.key").write_bytes(key_pem)
        combined_path = self._directory / f"{name}.pem"
        combined_path.write_bytes(key_pem + certificate_pem)
        return combined_path

    def enable_tls(self, server):
        """Enable TLS on `server`, an HTTP server on loopback, with a certificate from this CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue_certificate(f"server{server.server_port}"))
        server.socket = context.wrap_socket(server.socket, server_side=True)

    def _sign_certificate(self, subject, public_key, extensions, valid_days):
        """Return a certificate in PEM format."""
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._subject,
            subject_name=subject,
            public_key=public_key,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=BACKDATE_DAYS),
            not_valid_after=now + timedelta(days=valid_days),
        )
        key_identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._private_key.public_key()),
        ]
        for extension in key_identifiers + extensions:
            is_critical = isinstance(extension, x509.BasicConstraints)
            builder = builder.add_extension(extension, critical=is_critical)
        return builder.sign(self._private_key, hashes.SHA256()).public_bytes(Encoding.PEM)


def _create_subject(common_name):
    return x509.Name.from_rfc4514_string(f"CN={common_name}")


def _generate_private_key():
    return ec.generate_private_key(ec.SECP256R1())
