"""A small real model, and a way to read metrics as Prometheus would."""

from prometheus_client.parser import text_string_to_metric_families

from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.learning.learner import Allowance, Judge, Learner
from stream_nb.model.creation import ensure_model
from stream_nb.monitoring import DriftOptions, Monitoring

HAM, SPAM = "lunch at noon", "win free prize"


def usual(count):
    return [SPAM if index % 10 == 0 else HAM for index in range(count)]


class Rig:
    """One process: its scorer, learner and monitoring, which syncs only when told to."""

    def __init__(self, store, role="serve", monitoring=None, **options):
        ensure_model(store, Choices.of({"likelihood": "multinomial"}))
        self.store = store
        self.engine = Engine(store)
        self.scorer = self.engine.scorer
        self.learner = Learner(store, judge=Judge(self.scorer.guess_with_status, Allowance()))
        if not self.scorer.refresh().trained:
            self.learner.learn([Record(HAM, "ham"), Record(SPAM, "spam")])
        self.monitoring = monitoring or Monitoring(role, DriftOptions.of(options))
        self.monitor = self.monitoring.watch(store)

    def tag(self, items):
        tagged = self.engine.tag([Record(item) if isinstance(item, str) else item for item in items])
        self.monitor.tagged(tagged, 0.02, self.scorer)
        return tagged

    def learn(self, items):
        self.monitor.learned(self.learner.learn(items), 0.2, self.learner.model)

    def metrics(self):
        """Values by (name without the prefix, label values in the order of their names)."""
        found = {}
        for family in text_string_to_metric_families(self.monitoring.render().decode()):
            for sample in family.samples:
                labels = dict(sorted(sample.labels.items()))
                if labels.pop("model", None) == self.store.model:
                    key = (sample.name.removeprefix("stream_nb_"), *labels.values())
                    assert key not in found
                    found[key if labels else key[0]] = sample.value
        return found
