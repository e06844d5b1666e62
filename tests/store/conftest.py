import pytest

from stream_nb.store.protocol import Commit
from stream_nb.store.redis.commits import Commits
from tests.models import connect, nb, store
from tests.store.commits import merge_every_commit, start

__all__ = ["connect", "nb", "store"]


@pytest.fixture
def generation(store):
    return start(store)


@pytest.fixture
def apply(store, generation):
    return lambda time=1, **parts: store.apply(Commit(generation=generation, time=time, **parts))


@pytest.fixture(params=["incrementing", "merged", "merged by script"])
def either_kind(request, monkeypatch):
    """Runs a test with commits applied as small ones are, and in both of the ways that large ones are."""
    if request.param != "incrementing":
        merge_every_commit(monkeypatch)
    if request.param == "merged by script":
        monkeypatch.setattr(Commits, "_as_transaction", lambda *_: None)
