import pytest

from tests.services.registry import Registry


@pytest.fixture
def registry():
    with Registry() as running:
        yield running
