"""Renaming a class, or merging it into another.

The first commit redirects the class, and from then on readers add its counts to the other's. The rows are
then moved in short steps, and a last commit moves what is left. An interrupted merge is finished by the next.
"""

from collections import Counter
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from stream_nb.core.errors import InvalidSetting, StreamNBError
from stream_nb.core.progress import Advance, unwatched
from stream_nb.core.records import ByLabel, Label, Record, label_key, label_text
from stream_nb.core.settings import Settings
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.revision import Reviser, Revision
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.selection import Selection
from stream_nb.model import counters
from stream_nb.model.creation import update
from stream_nb.model.meta import Meta
from stream_nb.model.state import Model, read_model
from stream_nb.model.vocabulary import scan_rows
from stream_nb.store.costs import row_steps
from stream_nb.store.protocol import Cells, Commit, Store
from stream_nb.store.row_format import decode_rows
from stream_nb.store.rows import counter


def merge_labels(store: Store, old: Label, new: Label, progress: Advance = unwatched) -> Model:
    checked = RecordParser().parse({"label": new})
    if not isinstance(checked, Record) or (label := checked.label) is None or isinstance(label, tuple):
        raise InvalidSetting("The new label must have 1 to 128 characters.")
    update(store, lambda model, now: model.commit(now, _redirected(model, old, label), frees=True))
    return move_rows(store, progress)


def move_rows(store: Store, progress: Advance = unwatched) -> Model:
    """Finishes every merge that has begun."""
    model = read_model(store)
    if not (sources := set(model.meta.folding)):
        return model
    for entries in scan_rows(store, model):
        _, counts = decode_rows(list(entries.values()))
        has_source = np.bincount(
            counts.rows[np.isin(counts.class_ids, list(sources))], minlength=len(entries)
        )
        for rows in row_steps(dict(compress(entries.items(), has_source))):
            cells = Cells(list(rows), np.zeros(len(rows), np.int64))
            update(store, lambda model, now, cells=cells: model.commit(now, cells=cells, frees=True))  # type: ignore[misc]
        progress(len(entries))
    if model.settings.multi_label:
        _count_once(store)
    return update(store, lambda model, now: _finish(model, now, sources))


def _count_once(store: Store) -> None:
    """A record that had both labels counts twice for the one that is left, until it is learned anew."""

    def change(revision: Revision) -> tuple[Commit, None]:
        for key in revision.stored:
            revision.put(key, revision.history(key))
        commit = revision.commit()
        commit.frees = True
        return commit, None

    reviser = Reviser(store)
    for step in reading.steps(store, Selection()):
        ids = {key: entry.after_merges(step.model.meta.merged).label_ids for key, entry in step.decoded()}
        list(reviser.revise([key for key, own in ids.items() if len(set(own)) < len(own)], change))


def is_merge(store: Store, old: Label, new: Label) -> bool:
    """Whether two classes would become one, which cannot be undone."""
    model = read_model(store)
    return len(_redirected(model, old, new).classes) < len(model.meta.classes) and model.has_class(new)


def describe_merge(merged: Model, new: Label) -> dict[str, Any]:
    label = merged.resolve(new)
    documents = int(merged.documents[merged.labels.index(label)]) if label in merged.labels else 0
    return {"model": merged.name, "version": merged.version, "label": label, "documents": documents}


def _redirected(model: Model, old: Label, new: Label) -> Meta:
    meta = model.meta
    old_key = ByLabel((key, key) for key in (*map(label_key, meta.classes.values()), *meta.aliases)).get(old)
    old_key = old_key or label_key(old)
    if (alike := ByLabel((label, label) for label in model.labels).get(new)) is not None and label_key(
        alike
    ) != old_key:
        new = alike
    if old_key in meta.aliases:
        if label_key(meta.aliases[old_key]) == label_key(new):
            return meta
        raise StreamNBError(
            f"The label {old!r} has been merged into {meta.aliases[old_key]!r}. Merge that one."
        )
    allowed = list(map(label_key, meta.settings.allowed_labels or ()))
    if old_key not in (*map(label_key, meta.classes.values()), *allowed):
        known = ", ".join(map(label_text, model.labels[:30])) or "none"
        raise StreamNBError(f"Model {model.name!r} has no class {old!r}. Its classes: {known}.")
    if allowed and old_key not in allowed and label_key(new) not in allowed:
        raise StreamNBError(f"The label {new!r} is not among --allowed-labels. Configure it first.")
    is_several = meta.settings.multi_label and model.has_class(new) and label_key(new) != old_key
    if is_several and (evicted := model.count(counters.EVICTED)):
        raise StreamNBError(
            f"{evicted:,} records have left the ledger of model {model.name!r}, and any that had both labels "
            "would count twice. Run 'stream-nb rebuild --partial' and promote that first."
        )
    return renamed(meta.but(settings=_renamed(meta.settings, old_key, new)), old_key, new)


def renamed(meta: Meta, old: str, new: Label) -> Meta:
    """`old` is a label key. `new` means the class that has this name now, whichever one had it before."""
    ids = {label_key(label): class_id for class_id, label in meta.classes.items()}
    aliases = {key: new if label_key(to) == old else to for key, to in meta.aliases.items()} | {old: new}
    aliases.pop(label_key(new), None)
    meta = meta.but(aliases=aliases, renames=(*meta.renames, (old, new)))
    if old not in ids:
        return meta
    source, target = ids[old], ids.get(label_key(new), ids[old])
    if source == target:
        return meta.but(classes=meta.classes | {source: new})
    return meta.but(
        classes={class_id: label for class_id, label in meta.classes.items() if class_id != source}
        | {target: new},
        merged={was: target if to == source else to for was, to in meta.merged.items()} | {source: target},
        folding=(*meta.folding, source),
    )


def _renamed(settings: Settings, old_key: str, new: Label) -> Settings:
    allowed, prior = settings.allowed_labels, settings.prior
    if allowed:
        labels = (new if label_key(label) == old_key else label for label in allowed)
        allowed = tuple({label_key(label): label for label in labels}.values())
    if isinstance(prior, dict) and old_key in prior:
        prior = dict(prior)
        share = prior.pop(old_key)
        prior[label_key(new)] = prior.get(label_key(new), 0) + share
    if isinstance(least := settings.min_confidence, dict) and old_key in least:
        least = dict(least)
        least[label_key(new)] = max(least.pop(old_key), least.get(label_key(new), 0))
    if (rates := settings.max_false_positives) and old_key in rates:
        rates = dict(rates)
        rates[label_key(new)] = min(rates.pop(old_key), rates.get(label_key(new), 1))
    return msgspec.structs.replace(
        settings, allowed_labels=allowed, prior=prior, min_confidence=least, max_false_positives=rates
    )


def _finish(model: Model, now: int, swept: set[int]) -> Commit:
    """No learner touches the counters of a redirected class, so they can be moved under a precondition."""
    folds = {source: target for source, target in model.meta.folds.items() if source in swept}
    moves: Counter[bytes] = Counter()
    assumed = []
    for name, value in model.head.counters.items():
        kind, class_id, subject = name.split(b":", 2)
        if class_id and int(class_id) in folds and not name.startswith(counters.DERIVED):
            assumed.append(name)
            moves[name] -= int(value)
            moves[counter(kind, folds[int(class_id)], subject)] += int(value)
    meta = model.meta.but(folding=tuple(source for source in model.meta.folding if source not in folds))
    return model.commit(now, meta, assumes=model.unchanged(*assumed), counters=dict(moves), frees=True)
