import pytest

from stream_nb.store.protocol import Commit
from tests.models import connect, nb, store
from tests.store.commits import merge_every_commit, start

__all__ = ["connect", "nb", "store"]


@pytest.fixture
def generation(store):
    return start(store)


@pytest.fixture
def apply(store, generation):
    return lambda time=1, **parts: store.apply(Commit(generation=generation, time=time, **parts))


@pytest.fixture(params=["incrementing", "merged"])
def either_kind(request, monkeypatch):
    """Runs a test once with commits as small ones are applied, and once as large ones are."""
    if request.param == "merged":
        merge_every_commit(monkeypatch)
