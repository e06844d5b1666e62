import pytest

from tests.services.registry import Gateway, Registry


@pytest.fixture
def registry(registry_address):
    return Registry(registry_address)


@pytest.fixture
def gateway(registry):
    with Gateway(registry) as running:
        yield running
