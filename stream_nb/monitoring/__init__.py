"""Metrics, drift alarms and live quality.

with Monitoring("tag", options) as monitoring, Probes(monitoring, ("127.0.0.1", 9100), why_not_ready):
    monitor = monitoring.watch(store)
    monitor.tagged(scorer.tag(items), seconds, scorer)
"""

from stream_nb.core.services import DriftOptions
from stream_nb.monitoring.monitor import Monitor
from stream_nb.monitoring.notes import reset_baseline
from stream_nb.monitoring.probes import Probes
from stream_nb.monitoring.process import CONTENT_TYPE, Monitoring

__all__ = ["CONTENT_TYPE", "DriftOptions", "Monitor", "Monitoring", "Probes", "reset_baseline"]
