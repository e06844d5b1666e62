"""Learning the rule for young classes, on settled ones that pretend to have only a few of their records."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.maths import young
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.naive_bayes import at_most_once
from stream_nb.maths.bayes.words import against_everyone, share_against
from stream_nb.maths.layer.trial import Progress
from stream_nb.maths.young import YOUNG_UP_TO, Rule
from stream_nb.text.vectors import vectors_of
from stream_nb.tuning.held_out import HeldOut

_REHEARSALS = 60
_FEWEST = 10  # held-out records that a class needs to take part


class HeldTerms(NamedTuple):
    """The rule's inputs for the held-out records, each left out. All but `lengths` are (records, classes)."""

    words: Floats
    lengths: Floats
    near: Floats | None


def held_terms(held: HeldOut) -> HeldTerms:
    sizes, sums = young.class_sizes(held.model.totals), []
    for some, matrix, left in held.entries():
        entries, classes = at_most_once(matrix.amounts).tocoo(), held.classes[some]
        rest = np.tile(sizes, (len(classes), 1))
        rest[np.arange(len(classes)), classes] *= 1 - held.weights[some] / held.model.documents[classes]
        is_known = left.any(axis=1)
        weights = np.column_stack(
            [against_everyone(left, rest[entries.row], young.POOLED), np.ones(len(left))]
        )
        sums.append(
            np.stack(
                [np.bincount(entries.row, one * entries.data * is_known, len(classes)) for one in weights.T],
                axis=1,
            )
        )
    near = None
    if held.model.dimensions:
        (vectors, _), (means, counts) = (
            vectors_of(held.bags(held.places), held.model.dimensions),
            held.centres,
        )
        near = young.cosines(vectors, means)
        own = means[held.classes] * counts[held.classes, None] - vectors * held.weights[:, None]
        lengths = np.maximum(np.linalg.norm(own, axis=1), 1e-9)
        near[np.arange(len(own)), held.classes] = np.einsum("rd,rd->r", vectors, own) / lengths
    return HeldTerms(*young.per_root(np.vstack(sums)), near)


def rehearse(
    held: HeldOut,
    terms: HeldTerms,
    scores: Floats,
    layer: Floats | None,
    is_settled: Flags,
    progress: Progress,
) -> tuple[Rule, Rule]:
    """The rules without the layer and with it. `scores` and `layer` are of the first held-out records."""
    count, cases = len(scores), []
    classes, each = held.classes[:count], np.arange(count)
    acts = list(_acts(held, classes, is_settled))
    words = _words(held, acts)
    vectors = vectors_of(held.sample.bags, held.model.dimensions)[0] if terms.near is not None else None
    for number, (column, drawn) in enumerate(acts):
        progress(0)
        hidden = np.where(is_settled & (np.arange(len(is_settled)) != column), scores, -np.inf)
        best, near = (each, hidden.argmax(axis=1)), (np.zeros(count), np.zeros(count))
        if vectors is not None and terms.near is not None:
            mean = vectors[drawn].mean(axis=0, keepdims=True)
            near = young.cosines(vectors[held.places[:count]], mean)[:, 0], terms.near[best]
        own = words[:count, number] / np.sqrt(terms.lengths[:count])
        margin = np.zeros(count) if layer is None else layer[best]
        given = young.inputs((own, terms.words[best]), near, margin, terms.lengths[:count], len(drawn))
        is_fair = ~np.isin(held.groups[held.places[:count]], held.groups[drawn])
        belongs = classes[is_fair] == column
        if 0 < (share := belongs.mean()) < 1:
            cases.append((given[is_fair], np.full(len(belongs), np.log(share / (1 - share))), belongs))
    if not cases:
        return Rule(), Rule()
    given, offsets, belongs = map(np.concatenate, zip(*cases, strict=True))
    # A record takes part in many rehearsals, and must not count as so many.
    weights = np.full(len(belongs), min(1, max(len(is_settled), 10) / len(cases)))
    without = young.fitted(
        given * (np.array(Rule._fields) != "best_layer"), offsets, belongs, weights, Rule()
    )
    return without, without if layer is None else young.fitted(given, offsets, belongs, weights, Rule())


def _acts(held: HeldOut, classes: Integers, is_settled: Flags) -> Iterator[tuple[int, Integers]]:
    """Each a class, and the places in the sample of the records that it is left with."""
    able = np.flatnonzero((np.bincount(classes, minlength=len(is_settled)) >= _FEWEST) & is_settled)
    if is_settled.sum() < 2 or not len(able):
        return
    draw, (_, firsts) = np.random.default_rng(0), np.unique(held.groups, return_index=True)
    for number, column in enumerate(np.resize(draw.permutation(able), _REHEARSALS).tolist()):
        its = firsts[held.columns[firsts] == column]
        size = round(min(YOUNG_UP_TO, len(its) / 2) ** (number * 0.618 % 1))  # evenly spread over the logs
        yield column, draw.choice(its, max(size, 1), replace=False)


def _words(held: HeldOut, acts: list[tuple[int, Integers]]) -> Floats:
    """What each held-out record's words add up to for each pretended class: (records, acts)."""
    whole, sizes = held.sample.bags.matrix, young.class_sizes(held.model.totals)
    by_record, places = whole.counts.tocsr().sign(), {key: at for at, key in enumerate(whole.keys)}
    documents = [by_record[drawn].sum(axis=0) for _, drawn in acts]
    sums = []
    for _, matrix, left in held.entries() if acts else ():
        entries, everyone = at_most_once(matrix.amounts).tocoo(), left.sum(axis=1)
        columns = np.array([places[key] for key in matrix.keys], np.int64)[entries.col]
        found = []
        for (column, _), its in zip(acts, documents, strict=True):
            own, size = its[columns], max(its.sum(), 1)
            total = everyone - left[:, column] + own
            weights = share_against(
                own / size, total / (sizes.sum() - sizes[column] + size), young.POOLED
            ) * (total > 0)
            found.append(np.bincount(entries.row, weights * entries.data, entries.shape[0]))
        sums.append(np.stack(found, axis=1))
    return np.vstack(sums) if sums else np.zeros((0, 0))
