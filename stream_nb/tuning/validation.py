"""Calibration and thresholds from labelled records that the model has not learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, Skipped, StreamNBError
from stream_nb.core.records import Item, Record, Rejects, label_key, members
from stream_nb.learning.committer import Committer
from stream_nb.maths.bayes.calibration import calibrate
from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.maths.bayes.naive_bayes import probabilities
from stream_nb.maths.young import fitted
from stream_nb.model import counters
from stream_nb.model.catalogue import VALIDATION
from stream_nb.model.meta import Validation, calibrates, decides, label_tuning_of, scale_of, tunes
from stream_nb.model.state import Model
from stream_nb.scoring.decide import Ranking, could_pass
from stream_nb.scoring.label_view import LabelView
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.scorer import Scorer
from stream_nb.scoring.views import AnyView
from stream_nb.store.protocol import Store
from stream_nb.text.featurizer import Featurizer
from stream_nb.tuning.deciding import LEAST, Checked, decide
from stream_nb.tuning.learned import Learned

_MOST = 10_000  # records; they give a precision to a fifth of a point


class _Scored(NamedTuple):
    joint: Floats
    has_evidence: Flags
    likeness: Floats  # the familiarity at a confidence of 1


class _Sharpness(NamedTuple):
    factor: float = 1.0


def unusable(items: Sequence[Item]) -> Rejects:
    """The records that cannot be tagged, or have no label."""
    faults = {at: error for at, error in Batch.of(items).untaggable() if not isinstance(error, Skipped)}
    for index, item in enumerate(items):
        if isinstance(item, Record) and item.label is None and not item.retract:
            error = InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
            faults.setdefault(index, error)
    return sorted(faults.items())


def chosen_records(store: Store, model: Model, items: Sequence[Item]) -> list[Record]:
    """Those that can validate the model, at even steps if they are many. Raises if there are too few."""
    if not model.trained:
        raise StreamNBError(f"Model {model.name!r} has under two classes. Learn some more, then validate.")
    if not tunes(model.settings):
        raise StreamNBError(
            f"Model {model.name!r} has no calibration or threshold to take from validation records. "
            "Configure --calibrate, --target-precision, --max-false-positives or --unfamiliar first."
        )
    bad = dict(unusable(items))
    records = [
        item
        for index, item in enumerate(items)
        if isinstance(item, Record) and index not in bad and not (item.retract or item.auto or item.change)
    ]
    most = max(LEAST, min(_MOST, 4 * bounds.CELLS_PER_STEP // len(model.labels)))
    records = [records[at] for at in np.linspace(0, len(records) - 1, min(len(records), most), dtype=int)]
    featurizer = Featurizer(model.settings, model.meta.stop_list)  # sentence vectors are slow, and not needed
    known = Learned(store, model)
    unseen = [one for one in records if not known.has(one.id, featurizer.bag(one))]
    if known.has_all:
        unseen = []
    if len(unseen) < LEAST:
        gone = len(records) - len(unseen)
        learned = f", not counting {gone:,} that it has learned" if gone else ""
        raise StreamNBError(
            f"Validating model {model.name!r} takes {LEAST} records with a person's label, and there are "
            f"{len(unseen):,}{learned}. Give more."
        )
    if not any(model.has_class(model.resolve(label)) for one in unseen for label in members(one.label)):
        raise StreamNBError(
            f"No validation record has a label that model {model.name!r} knows. Check --label-field."
        )
    return unseen


def validate(committer: Committer, records: list[Record]) -> None:
    """Scores them under the stored tuning. One commit then puts calibration and thresholds in force."""
    store = committer.store
    while True:
        models, parts = zip(*Scorer(store).each_step(Batch.of(records), _scored), strict=True)
        began = models[0]
        check = _checked_labels if began.settings.multi_label else _checked
        sharpness, checked = check(began, records, _Scored(*map(np.concatenate, zip(*parts, strict=True))))
        model, reading = committer.read({})
        if (model.head.cursor.generation, model.settings) != (began.head.cursor.generation, began.settings):
            continue
        validation = Validation(
            scale=scale_of(model.settings),
            at=reading.now,
            records=len(records),
            sharpness=sharpness,
            until_changes=model.count(counters.CHANGES) + model.records,
        )
        meta = model.meta.but(validation=validation, rescaled_at=reading.now)
        if decides(model.settings):
            meta = meta.but(decisions=decide(store, model.under(meta), model.settings, lambda: None, checked))
        note = VALIDATION.encode((validation.at, [column.tolist() for column in checked]))
        if committer.apply(model.commit(reading.now, meta, writes={"notes": {VALIDATION.key: note}})):
            return


def _scored(view: AnyView, lookup: Lookup) -> tuple[Model, _Scored]:
    if isinstance(view, LabelView):
        labelled = view.score(lookup)
        return view.model, _Scored(labelled.joint, could_pass(labelled), np.ones(len(lookup.bags)))
    score = view.score(lookup)
    joint = score.joint if score.trust is None else score.joint * score.trust[:, None]
    sure = Ranking.of(view.labels, score.joint)._replace(shares=np.ones((len(score.joint), 1)))
    return view.model, _Scored(joint, could_pass(score), view.familiarity(lookup, sure))


def _checked(model: Model, records: list[Record], scored: _Scored) -> tuple[float, Checked]:
    """A record of a class that the model lacks counts as a wrong answer, and not as an ordinary message."""
    columns = {label_key(label): column for column, label in enumerate(model.labels)}
    labels = [model.resolve(one.label) for one in records if one.label is not None]
    truth = np.array([columns.get(label_key(label), -1) for label in labels])
    sharpness, usable = 1.0, scored.has_evidence & (truth >= 0)
    if calibrates(model.settings) and usable.any():
        sharpness = 1 / calibrate(scored.joint[usable], np.ones(usable.sum()), truth[usable]).temperature
    ranking = Ranking.of(model.labels, probabilities(scored.joint * sharpness))
    winners, confidences = ranking.order[:, 0], ranking.shares[:, 0]
    class_ids, familiarity = np.array([*model.class_ids, 0]), confidences * scored.likeness
    answers = confidences, class_ids[winners], winners == truth, scored.has_evidence
    return sharpness, Checked(*answers, familiarity, truth >= 0, class_ids[truth], np.arange(len(truth)))


def _checked_labels(model: Model, records: list[Record], scored: _Scored) -> tuple[float, Checked]:
    keys, sharpness = model.lineup.keys, 1.0
    owned = (set(map(label_key, model.resolve(members(one.label)))) for one in records)
    truth = np.array([[key in own for key in keys] for own in owned])
    if calibrates(model.settings):
        cases = scored.joint.reshape(-1, 1)
        (sharpness,) = fitted(cases, 0.0, truth.ravel(), np.ones(len(cases)), _Sharpness())
    shares, threshold = (
        scipy.special.expit(scored.joint * sharpness),
        label_tuning_of(model.settings, model.meta.tuning).threshold,
    )
    return sharpness, Checked.of_labels(
        np.array(model.class_ids), shares, threshold, truth, scored.has_evidence
    )
