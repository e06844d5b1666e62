"""The catalogue knows all that a model stores."""

from stream_nb.model import catalogue
from stream_nb.store.protocol import TABLES
from tests.models import in_word_order, stored_table
from tests.monitoring.rig import Rig


def test_every_table_and_note_of_a_model_in_use_is_declared(connect, store):
    nb = connect(await_labels="1h", target_precision=0.8)
    nb.learn_many(in_word_order(300))
    nb.tune(validation=in_word_order(150, seed=1))
    rig = Rig(store)
    rig.tag(["w1 m0"])
    rig.monitor.sync()
    nb.tag_many({"id": f"m{n}", "text": "w1 m0"} for n in range(5))
    nb.suggest(reviewer="ann", random_share=1)
    nb.rebuild()
    nb.promote()

    keys = [key for role in ("current", "previous") for key in stored_table(store.in_role(role), "notes")]
    found = [catalogue.note_of(key) for key in keys]
    assert None not in found, keys
    assert len({note.key for note in found}) >= 7
    assert catalogue.TABLES.keys() == set(TABLES)
