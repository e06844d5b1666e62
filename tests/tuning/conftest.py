import pytest

from tests.cli.conftest import nb as shell
from tests.models import connect, nb, store
from tests.tuning.traffic import messages

__all__ = ["connect", "nb", "shell", "store"]


@pytest.fixture
def taught(connect):
    """Makes the test's model with these stored settings, and teaches it. No layer, which is slow."""

    def make(records=None, **settings):
        nb = connect(embeddings=settings.pop("embeddings", None))
        nb.configure(layer="off", **settings)
        nb.learn_many(records or messages(900, "train"))
        return nb

    return make
