"""A fair sample of the records that two ledgers share, and how a model would answer without them."""

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from stream_nb.core.progress import Progress
from stream_nb.core.records import Label, label_key
from stream_nb.core.settings import ModelOptions
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.reading import Step
from stream_nb.lifecycle.selection import Selection
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bag, Bags
from stream_nb.tuning import held_out
from stream_nb.tuning.tuner import score_held_out


class Shared(NamedTuple):
    """A record as one of the models holds it."""

    key: bytes
    label: Label
    is_counted: bool  # False if `--balance under` left it out
    is_alone: bool  # in its class


def draw(store: Store, other: Store, progress: Progress) -> list[tuple[Shared, Shared]]:
    """In the order of their keys' hashes. Whether a model counts a record plays no part in the choice."""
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


def answers(
    store: Store,
    scorer: Scorer,
    options: ModelOptions,
    records: list[Shared],
    progress: Callable[[float], object],
) -> dict[bytes, Label | None]:
    """By key, for as many of the first records as can be held out within the bounds on time and memory."""
    settings = options.scoring.over(scorer.refresh().settings)
    counted = [one.key for one in records if one.is_counted and not one.is_alone]
    said: dict[bytes, Label | None] = {}
    if counted and (held := score_held_out(store, settings, counted, progress)):
        said = dict(zip(held.keys, held.ranking.winners(), strict=True))
    if counted and counted[-1] not in said:
        # The others must end there too, or the sample would lean towards them.
        records = records[: max((at + 1 for at, one in enumerate(records) if one.key in said), default=0)]
    # Without its only record a class would not exist, so that one is a miss.
    said |= {one.key: None for one in records if one.is_alone}
    unlearned = [one.key for one in records if not one.is_counted]
    for start in range(0, len(unlearned), reading.STEP):
        said |= _served(store, scorer, unlearned[start : start + reading.STEP])
    return {one.key: said[one.key] for one in records if one.key in said}


def _served(store: Store, scorer: Scorer, keys: list[bytes]) -> dict[bytes, Label | None]:
    """The model's answers for those of these records that it does not count."""
    bags: dict[bytes, Bag] = {}

    def bags_under(model: Model) -> Bags:
        bags.clear()
        step = reading.read_entries(store, model, keys)
        bags.update((one.key, bag) for one, bag in _labelled(step) if not one.is_counted)
        return Bags.of(bags.values())

    labels = [label for part in scorer.answer_bags(bags_under, 1) for label in part.ranking.winners()]
    return dict(zip(bags, labels, strict=True))


def _labelled(step: Step) -> Iterator[tuple[Shared, Bag]]:
    sizes = _sizes(step.model)
    for key, history in step.histories():
        if (own := history.learned) and own.content and own.label is not None and not own.auto:
            weight = own.weight * history.copies
            is_alone = 0 < weight == sizes.get(label_key(own.label))
            yield Shared(key, own.label, weight > 0, is_alone), own.content.bag


def _sizes(model: Model) -> dict[str, int]:
    return dict(zip(map(label_key, model.labels), model.documents.tolist(), strict=True))
