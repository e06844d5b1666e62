"""A throwaway authority, and a certificate from it that serves for loopback servers and their clients."""

import subprocess
from pathlib import Path

from tests.services.programs import program


class Certificates:
    def __init__(self, directory: Path) -> None:
        self.ca = directory / "ca.pem"
        self.cert = directory / "cert.pem"
        self.key = directory / "key.pem"
        self.key_and_cert = directory / "key-and-cert.pem"
        ca_key = directory / "ca-key.pem"
        _issue(self.ca, ca_key, "Test authority", "-addext", "keyUsage=critical,keyCertSign")
        _issue(
            *(self.cert, self.key, "localhost", "-CA", self.ca, "-CAkey", ca_key),
            *("-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
        )
        self.key_and_cert.write_text(self.key.read_text() + self.cert.read_text())


def _issue(cert: Path, key: Path, name: str, *more: object) -> None:
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-keyout", key, "-out", cert, *more]
    subprocess.run([str(part) for part in command], check=True, capture_output=True)
