"""`compare`: two models on the same records, from a file or held out of their ledgers. It only reads."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import NormalDist
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from stream_nb.core.errors import InvalidSetting, StreamNBError
from stream_nb.core.progress import UNWATCHED, Progress
from stream_nb.core.records import Labels, label_key, label_text, members
from stream_nb.core.settings import Choices, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.evaluation.runs import BATCH, LEARNED_NOTICE, Case, Examiner, Reject
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.follower import is_behind
from stream_nb.lifecycle.reading import Step
from stream_nb.lifecycle.selection import Selection
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bag, Bags
from stream_nb.tuning import held_out
from stream_nb.tuning.learned import Learned
from stream_nb.tuning.tuner import score_held_out

MIN_SHARED = 30  # ledger records; with fewer, the interval is too wide to tell anything
_Z = NormalDist().inv_cdf(0.975)

_Both = tuple[Engine, Engine]
_Answers = tuple[Labels, Labels | None, Labels | None]  # the truth, and what each model says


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
    engines = Engine(store, options), Engine(other, options)
    first, second = map(_trained, engines)
    if first.settings.multi_label != second.settings.multi_label:
        raise InvalidSetting(
            "Only one of the two models has --multi-label, so their answers cannot be compared."
        )
    notices = [
        f"{one.model!r} lacks the latest feedback to {one.name!r}. It gets that when it is switched to."
        for one in (store, other)
        if is_behind(one)
    ]
    hits, learned = PairedHits(), 0

    def count(answers: Iterable[_Answers]) -> None:
        for truth, one, another in answers:
            # A candidate answers with a class that has been merged since, until `promote` repeats the merge.
            is_right = _is_right(second, truth, another) or _is_right(first, truth, another)
            hits.add(truth, _is_right(first, truth, one), is_right)

    if cases is None:
        count(_on_the_ledger(engines, progress))
        if store.name != other.name:
            notices.append(
                "Only records that both models hold, under one id and with one label, are compared."
            )
    else:
        by_first, by_second = Learned(store, first), Learned(other, second)
        count(_on_cases(iter(cases), engines, (by_first, by_second), reject))
        learned = by_first.found + by_second.found
        if by_first.has_all or by_second.has_all or (learned and not hits.documents):
            raise StreamNBError(
                f"The models have learned all {learned + hits.documents:,} of these records. Give records "
                "that neither has learned, or give none, to compare on records held out of the ledger."
            )
        if learned:
            notices.append(LEARNED_NOTICE.format(who="one of the models", records=learned))
    if not hits.documents:
        raise StreamNBError("There is nothing to compare on: no record has content and a person's label.")
    about = {"models": [store.model, other.model], "source": "ledger" if cases is None else "file"}
    return {**about, **hits.summary(), "learned": learned, "notices": notices}


def interval(gained: int, lost: int, records: int) -> tuple[float, float]:
    """The 95% interval of a paired difference in accuracy, from the records that only one model gets right.

    This is Bonett and Price's adjusted Wald interval. Adding one to each count keeps it honest where they
    are small: two models that agree on 20 records may still differ by much.

    >>> [round(end, 3) for end in interval(0, 0, 20)]
    [-0.126, 0.126]
    """
    up, down = (gained + 1) / (records + 2), (lost + 1) / (records + 2)
    margin = _Z * math.sqrt((up + down - (up - down) ** 2) / (records + 2))
    return max(up - down - margin, -1.0), min(up - down + margin, 1.0)


class PairedHits:
    def __init__(self) -> None:
        self.documents = 0
        self._whole = Counter[tuple[bool, bool]]()
        self._classes: dict[str, tuple[str, Counter[tuple[bool, bool]]]] = {}

    def add(self, truth: Labels, first: bool, second: bool) -> None:
        self.documents += 1
        self._whole[first, second] += 1
        for label in members(truth):
            self._classes.setdefault(label_key(label), (label_text(label), Counter()))[1][first, second] += 1

    def summary(self) -> dict[str, Any]:
        """Each difference is the second model's figure less the first's. It takes at least one record."""
        whole = self._whole
        ranked = sorted(self._classes.values(), key=lambda pair: (-abs(_difference(pair[1])), pair[0]))
        return {
            "documents": self.documents,
            "accuracy": _shares(whole),
            "difference": _difference(whole),
            "interval": list(interval(whole[False, True], whole[True, False], self.documents)),
            "classes": {
                name: {"support": hits.total(), "recall": _shares(hits), "difference": _difference(hits)}
                for name, hits in ranked
            },
        }


def _shares(hits: Counter[tuple[bool, bool]]) -> list[float]:
    return [(hits[True, True] + hits[alone]) / hits.total() for alone in ((True, False), (False, True))]


def _difference(hits: Counter[tuple[bool, bool]]) -> float:
    return (hits[False, True] - hits[True, False]) / hits.total()


def _trained(engine: Engine) -> Model:
    if not (model := engine.scorer.refresh()).trained:
        raise StreamNBError(f"Model {model.name!r} has under two classes. Learn some more, and then compare.")
    return model


def _is_right(model: Model, truth: Labels, answer: Labels | None) -> bool:
    return answer is not None and label_key(model.resolve(answer)) == label_key(model.resolve(truth))


def _on_cases(
    cases: Iterator[Case], engines: _Both, learned: tuple[Learned, Learned], reject: Reject | None
) -> Iterator[_Answers]:
    examiner = Examiner(engines[0].scorer, engines[0].options.limits, reject, learned[0])
    while batch := list(islice(cases, BATCH)):
        examiner.test(batch)
        theirs = engines[1].scorer.tag([record for record, *_ in examiner.answered], top=1)
        for (record, truth, one), another, bag in zip(
            examiner.answered, theirs.answers, theirs.bags(), strict=True
        ):
            if not learned[1].has(record.id, bag):
                yield truth, one, another


def _on_the_ledger(engines: _Both, progress: Progress) -> list[_Answers]:
    stores = engines[0].store, engines[1].store
    shared = _draw_shared(*stores, progress)
    _require_enough(stores, len(shared))
    with progress.tuning() as advance:
        ones, others = (
            _as_if_unlearned(engine, [pair[side] for pair in shared], lambda share: advance(share / 2))
            for side, engine in enumerate(engines)
        )
    keys = ones.keys() & others.keys()
    found = [(own.label, ones[own.key], others[own.key]) for own, _ in shared if own.key in keys]
    _require_enough(stores, len(found))
    return found


def _require_enough(stores: tuple[Store, Store], records: int) -> None:
    if records < MIN_SHARED:
        raise StreamNBError(
            f"The ledgers of {stores[0].model!r} and {stores[1].model!r} share {records} human-labelled "
            f"records, and comparing takes {MIN_SHARED}. Give labelled records that neither has learned."
        )


class Shared(NamedTuple):
    """A record as one of the models holds it."""

    key: bytes
    label: Labels
    is_counted: bool  # False if `--balance under` left it out
    is_alone: bool  # in its class


def _draw_shared(store: Store, other: Store, progress: Progress) -> list[tuple[Shared, Shared]]:
    """A fair sample of the records in both ledgers, by their keys' hashes, whether counted or not."""
    lowest: dict[bytes, tuple[Shared, Shared]] = {}
    below, theirs = 2**64, read_model(other)
    with progress.stage("Reading", read_model(store).ledger_size) as advance:
        for model, entries in reading.steps(store, Selection()):
            near = {key: stored for key, stored in entries.items() if xxh3_64_intdigest(key) < below}
            if own := {one.key: one for one, _ in _labelled(Step(model, near))}:
                step = reading.read_entries(other, theirs, list(own))
                theirs = step.model
                for one, _ in _labelled(step):
                    if label_key(model.resolve(one.label)) == label_key(own[one.key].label):
                        lowest[one.key] = own[one.key], one
            if len(lowest) > 1.5 * held_out.MOST:
                kept = heapq.nsmallest(held_out.MOST, lowest, xxh3_64_intdigest)
                lowest, below = {key: lowest[key] for key in kept}, xxh3_64_intdigest(kept[-1])
            advance(len(entries))
    return [lowest[key] for key in heapq.nsmallest(held_out.MOST, lowest, xxh3_64_intdigest)]


def _as_if_unlearned(
    engine: Engine, records: list[Shared], progress: Callable[[float], object]
) -> dict[bytes, Labels | None]:
    """By key, for as many of the first records as can be held out within the bounds on time and memory."""
    settings = engine.options.scoring.over(engine.scorer.refresh().settings)
    counted = [one.key for one in records if one.is_counted and not one.is_alone]
    said: dict[bytes, Labels | None] = {}
    if counted and (held := score_held_out(engine.store, settings, counted, progress)):
        said = dict(zip(held.keys, held.ranking.answers(), strict=True))
    if counted and counted[-1] not in said:
        # The others must end there too, or the sample would lean towards them.
        records = records[: max((at + 1 for at, one in enumerate(records) if one.key in said), default=0)]
    # Without its only record a class would not exist, so that one is a miss.
    said |= {one.key: None for one in records if one.is_alone}
    unlearned = [one.key for one in records if not one.is_counted]
    for start in range(0, len(unlearned), reading.STEP):
        said |= _served(engine, unlearned[start : start + reading.STEP])
    return {one.key: said[one.key] for one in records if one.key in said}


def _served(engine: Engine, keys: list[bytes]) -> dict[bytes, Labels | None]:
    """The model's answers for those of these records that it does not count."""
    bags: dict[bytes, Bag] = {}

    def bags_under(model: Model) -> Bags:
        bags.clear()
        step = reading.read_entries(engine.store, model, keys)
        bags.update((one.key, bag) for one, bag in _labelled(step) if not one.is_counted)
        return Bags.of(bags.values())

    labels = [label for part in engine.scorer.answer_bags(bags_under, 1) for label in part.ranking.answers()]
    return dict(zip(bags, labels, strict=True))


def _labelled(step: Step) -> Iterator[tuple[Shared, Bag]]:
    sizes = dict(zip(map(label_key, step.model.labels), step.model.documents.tolist(), strict=True))
    for key, history in step.histories():
        if (own := history.learned) and own.content and own.label is not None and not own.auto:
            weight = own.weight * history.copies
            is_alone = not isinstance(own.label, tuple) and 0 < weight == sizes.get(label_key(own.label))
            yield Shared(key, own.label, weight > 0, is_alone), own.content.bag
