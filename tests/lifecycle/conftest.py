import pytest

from stream_nb.lifecycle.listing import list_records
from stream_nb.lifecycle.selection import Selection
from tests.models import connect, store

__all__ = ["connect", "store"]


@pytest.fixture
def nb(connect):
    """The textbook model, which keeps who gave each label and whose message it was."""
    classifier = connect(meta_field=["agent", "customer"])
    classifier.configure(likelihood="multinomial", await_labels="1h")
    return classifier


@pytest.fixture
def listed(store):
    def records(awaiting=False, limit=None, of=store, **selectors):
        return list(list_records(of, Selection.of(selectors), awaiting, limit))

    return records
