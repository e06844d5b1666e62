import httpx
import pytest

from stream_nb.core.errors import StreamNBError
from stream_nb.monitoring import Monitoring, Probes
from stream_nb.store import open_store


def test_a_process_that_is_not_ready_says_why_and_still_serves_metrics():
    monitoring, reasons = Monitoring("tag"), ["Waiting for a model."]
    monitoring.watch(open_store(None, "m"))
    with (
        Probes(monitoring, ("127.0.0.1", 0), lambda: reasons[-1]) as probes,
        httpx.Client(base_url=probes.url, trust_env=False) as client,
    ):
        waiting = client.get("/readyz")
        assert (waiting.status_code, waiting.text) == (503, "Waiting for a model.\n")
        assert client.get("/healthz").status_code == 200
        assert 'stream_nb_store_up{model="m"} 1.0' in client.get("/metrics?from=prometheus").text
        reasons.append(None)
        assert client.get("/readyz").status_code == 200
        assert client.get("/").status_code == 404


def test_a_taken_port_names_the_option():
    with (
        Probes(Monitoring("tag"), ("127.0.0.1", 0), str) as first,
        pytest.raises(StreamNBError, match=r"in use\. Choose another --metrics-listen"),
    ):
        Probes(Monitoring("tag"), first.server_address, str)
