"""A throwaway authority, and a certificate from it that serves for loopback servers and their clients."""

from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization


class Certificates:
    def __init__(self, directory: Path) -> None:
        self.ca = directory / "ca.pem"
        self.cert = directory / "cert.pem"
        self.key = directory / "key.pem"
        self.key_and_cert = directory / "key-and-cert.pem"
        authority = trustme.CA()
        issued = authority.issue_cert("localhost", "127.0.0.1", common_name="localhost")
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.cert)
        # Kafka reads a PEM key only in the PKCS #8 form, which trustme does not write.
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), password=None)
        self.key.write_bytes(
            key.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )
        self.key_and_cert.write_text(self.key.read_text() + self.cert.read_text())
