"""Metrics, drift alarms and live quality.

with Monitoring("tag", options) as monitoring, Probes(monitoring, ("127.0.0.1", 9100), why_not_ready):
    monitor = monitoring.watch(engine.store)
    engine.report(monitor, engine.tag(items), seconds)
"""

from stream_nb.core.services import DriftOptions
from stream_nb.monitoring.monitor import Monitor
from stream_nb.monitoring.notes import reset_baseline
from stream_nb.monitoring.process import CONTENT_TYPE, Monitoring, Probes

__all__ = ["CONTENT_TYPE", "DriftOptions", "Monitor", "Monitoring", "Probes", "reset_baseline"]
