"""Fixtures for the security tests that need no broker."""

import pytest

from testing.certificates import CertificateAuthority


@pytest.fixture
def authority(tmp_path):
    return CertificateAuthority(tmp_path, "authority")
