import pytest

from stream_nb.text.embeddings import loading
from tests.cli.conftest import nb as shell
from tests.models import connect, store
from tests.sentence_models import write_model

__all__ = ["connect", "shell", "store"]


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "sentences")


@pytest.fixture
def new_process(monkeypatch):
    """Call it to forget the sentence models that this process has loaded."""

    def forget():
        monkeypatch.setattr(loading, "_encoders", {})
        monkeypatch.setattr(loading, "_hub_pins", {})

    forget()
    return forget
