"""The Redis ACL as docs/operate.md gives it, and a run through all that needs it."""

import re
from pathlib import Path

from stream_nb import Classifier
from stream_nb.core.settings import Choices
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.selection import Selection
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.switch import promote
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from tests.models import made_up

_MANUAL = (Path(__file__).parents[2] / "docs/operate.md").read_text("utf-8")
RULES, TRANSACTION_RULES, REPLICA_RULES, CLUSTER_RULES = map(
    str.split, re.findall(r"^ACL SETUSER stream-nb (.*)", _MANUAL, re.MULTILINE)
)
LOGIN = "stream-nb:PASSWORD"


def add_user(server, *rules):
    server.client.execute_command("ACL", "SETUSER", "stream-nb", "reset", *rules)


def use_everything(url, model, folder):
    with Classifier(url, model, remember=20, await_labels="1h") as nb:
        nb.learn_many(made_up(40, fields=True))
        nb.tag("w0 w1", id="waiting")
        nb.learn(id="waiting", label="a")
        nb.retract("0-39")
        assert nb.info(top=2)["documents"] == 40
    with open_store(url, model) as store:
        store.ping()
        store.swap_note("note", None, b"1")
        merge_labels(store, "a", "b")
        prune(store, min_count=2)
        rebuild(store, Choices(), partial=True)
        promote(store)
        erase(store, Selection(ids=("waiting",)))
        export_snapshot(store, folder / "snapshot")
        import_snapshot(store, folder / "snapshot", replace=True)
        assert verify(store) == []
        assert model in store.models()
        assert store.drop()
