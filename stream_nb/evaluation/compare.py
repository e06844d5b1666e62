"""`compare`: two models on the same records, from a file or held out of their ledgers. It only reads."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from stream_nb.core.errors import InvalidSetting, StreamNBError
from stream_nb.core.progress import UNWATCHED, Progress
from stream_nb.core.records import Label, Record, label_key
from stream_nb.core.settings import Choices, ModelOptions
from stream_nb.evaluation import shared_records
from stream_nb.evaluation.paired import PairedHits
from stream_nb.evaluation.runs import BATCH, Case, Examiner, Reject
from stream_nb.lifecycle.follower import is_behind
from stream_nb.model.state import Model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store.protocol import Store

MIN_SHARED = 30  # ledger records; with fewer, the interval is too wide to tell anything

_Answers = tuple[Label, Label | None, Label | None]  # the truth, and what each model says


def compare(
    store: Store,
    other: Store,
    cases: Iterable[Case] | None,
    options: ModelOptions,
    reject: Reject | None = None,
    progress: Progress = UNWATCHED,
) -> dict[str, Any]:
    """Differences are `other`'s figures less `store`'s. The scoring in `options` holds for both."""
    if (store.url, store.model) == (other.url, other.model):
        raise InvalidSetting(f"Both models are {store.model!r}. Name another one to compare it with.")
    options = replace(options, stored=Choices())  # their feature settings are meant to differ
    scorers = Scorer(store, options), Scorer(other, options)
    first, second = (_trained(scorer) for scorer in scorers)
    notices = [
        f"{one.model!r} lacks the latest feedback to {one.name!r}. It gets that when it is switched to."
        for one in (store, other)
        if is_behind(one)
    ]
    answers: Iterable[_Answers]
    if cases is None:
        answers = _on_the_ledger((store, other), scorers, options, progress, notices)
    else:
        answers = _on_cases(iter(cases), scorers, options, reject)
    hits = PairedHits()
    for truth, one, another in answers:
        # A candidate answers with a class that has been merged since, until `promote` repeats the merge.
        is_right = _is_right(second, truth, another) or _is_right(first, truth, another)
        hits.add(truth, _is_right(first, truth, one), is_right)
    if not hits.documents:
        raise StreamNBError("There is nothing to compare on: no record has content and a person's label.")
    source = "ledger" if cases is None else "file"
    return {"models": [store.model, other.model], "source": source, **hits.summary(), "notices": notices}


def _trained(scorer: Scorer) -> Model:
    if not (model := scorer.refresh()).trained:
        raise StreamNBError(f"Model {model.name!r} has under two classes. Learn some more, and then compare.")
    return model


def _is_right(model: Model, truth: Label, answer: Label | None) -> bool:
    return answer is not None and label_key(model.resolve(answer)) == label_key(model.resolve(truth))


def _on_cases(
    cases: Iterator[Case], scorers: tuple[Scorer, Scorer], options: ModelOptions, reject: Reject | None
) -> Iterator[_Answers]:
    tested: list[tuple[Record, Label, Label | None]] = []
    examiner = Examiner(
        scorers[0],
        options.limits,
        reject,
        lambda record, truth, said: tested.append((record, truth, said.label)),
    )
    while batch := list(islice(cases, BATCH)):
        tested.clear()
        examiner.test(batch)
        theirs = scorers[1].tag([record for record, *_ in tested], top=1, keep=False).labels
        yield from ((truth, one, another) for (_, truth, one), another in zip(tested, theirs, strict=True))


def _on_the_ledger(
    stores: tuple[Store, Store],
    scorers: tuple[Scorer, Scorer],
    options: ModelOptions,
    progress: Progress,
    notices: list[str],
) -> list[_Answers]:
    shared = shared_records.draw(*stores, progress)
    _require_enough(stores, len(shared))
    with progress.tuning() as advance:
        ones, others = (
            shared_records.answers(
                store, scorer, options, [pair[side] for pair in shared], lambda share: advance(share / 2)
            )
            for side, (store, scorer) in enumerate(zip(stores, scorers, strict=True))
        )
    keys = ones.keys() & others.keys()
    found = [(own.label, ones[own.key], others[own.key]) for own, _ in shared if own.key in keys]
    _require_enough(stores, len(found))
    if stores[0].name != stores[1].name:
        notices.append("Only records that both models hold, under one id and with one label, are compared.")
    return found


def _require_enough(stores: tuple[Store, Store], records: int) -> None:
    if records < MIN_SHARED:
        raise StreamNBError(
            f"The ledgers of {stores[0].model!r} and {stores[1].model!r} share {records} human-labelled "
            f"records, and comparing takes {MIN_SHARED}. Give labelled records that neither has learned."
        )
