"""A Kubernetes API server on loopback. It validates and stores objects, and runs no pods."""

import json
import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.services.certificates import Certificates
from tests.services.process import Process, free_port
from tests.services.programs import program


@contextmanager
def api_server(folder: Path, tls: Certificates) -> Iterator[httpx.Client]:
    """Gives an administrator's client, and writes the same access to `folder`/kubeconfig."""
    etcd, peer, port, token = f"http://127.0.0.1:{free_port()}", free_port(), free_port(), secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    store = {
        "data-dir": folder / "etcd",
        "listen-client-urls": etcd,
        "advertise-client-urls": etcd,
        "listen-peer-urls": f"http://127.0.0.1:{peer}",
    }
    server = {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": tls.cert,
        "tls-private-key-file": tls.key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-key-file": tls.cert,
        "service-account-signing-key-file": tls.key,
        "service-account-issuer": "https://localhost",
        "service-cluster-ip-range": "10.96.0.0/24",
        "disable-admission-plugins": "ServiceAccount",  # no controller is there to make the default one
    }
    url = f"https://127.0.0.1:{port}"
    access = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(tls.ca)}}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(access))
    trusted, headers = ssl.create_default_context(cafile=tls.ca), {"Authorization": f"Bearer {token}"}
    with (
        Process(_command("etcd", store)),
        Process(_command("kube-apiserver", server)) as process,
        httpx.Client(base_url=url, verify=trusted, headers=headers, trust_env=False, timeout=60) as client,
    ):
        process.wait_for(
            lambda: client.get("/readyz").is_success, "the API server", 240, httpx.TransportError
        )
        yield client


def _command(name: str, flags: dict[str, object]) -> list[str]:
    return [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
