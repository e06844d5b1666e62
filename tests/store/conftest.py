import pytest

from stream_nb.store.protocol import Commit
from tests.models import connect, nb, store
from tests.store.commits import start

__all__ = ["connect", "nb", "store"]


@pytest.fixture
def generation(store):
    return start(store)


@pytest.fixture
def apply(store, generation):
    return lambda time=1, **parts: store.apply(Commit(generation=generation, time=time, **parts))
