import random

import pytest

from stream_nb import Classifier
from tests.chaos import tenants
from tests.chaos.faults import KINDS, forked_records
from tests.chaos.run import run
from tests.kafka.rig import batch_fit, stored_counts


@pytest.mark.long
def test_nothing_is_lost_or_counted_twice_under_each_kind_of_fault():
    run(records=12_000, faults=len(KINDS), seed=1, multi_label=True)


@pytest.mark.long
def test_each_tenant_equals_its_own_batch_fit_after_each_kind_of_fault():
    tenants.run(tenants=100, records=7000, faults=len(tenants.KINDS), seed=1)


def test_the_batch_fit_holds_for_records_that_only_a_full_run_reaches(tmp_path):
    url, records = f"sqlite:///{tmp_path}/model.db", forked_records(49_900, random.Random(1))
    with Classifier(url) as classifier:
        classifier.learn_many(records)
    assert stored_counts(url, "default") == batch_fit(records)
