import pytest

from tests.chaos import tenants
from tests.chaos.faults import KINDS
from tests.chaos.run import run


@pytest.mark.long
def test_nothing_is_lost_or_counted_twice_under_each_kind_of_fault():
    run(records=12_000, faults=len(KINDS), seed=1, multi_label=True)


@pytest.mark.long
def test_each_tenant_equals_its_own_batch_fit_after_each_kind_of_fault():
    tenants.run(tenants=100, records=7000, faults=len(tenants.KINDS), seed=1)
