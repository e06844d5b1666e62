"""`rebuild`: making the candidate, a model with other feature settings, from the ledger."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

from stream_nb.core.errors import InvalidSetting, StreamNBError, flag
from stream_nb.core.option_values import one_of, read_option
from stream_nb.core.progress import UNWATCHED, Progress
from stream_nb.core.records import label_text
from stream_nb.core.settings import FEATURE_OPTIONS, Choices
from stream_nb.learning.committer import wait_briefly
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.follower import Follower
from stream_nb.lifecycle.selection import Selection
from stream_nb.model import counters
from stream_nb.model.conversion import lacks_text, needing_text
from stream_nb.model.creation import check_settings, new_meta, start_generation
from stream_nb.model.ledger import Labelling
from stream_nb.model.meta import Meta
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store
from stream_nb.text.featurizer import splitter
from stream_nb.tuning.held_out import MIN_SAMPLE
from stream_nb.tuning.refit import Refitter

BALANCES = ("over", "under")


def rebuild(
    store: Store,
    features: Choices,
    balance: str | None = None,
    partial: bool = False,
    progress: Progress = UNWATCHED,
) -> dict[str, Any]:
    """Any earlier candidate stays until this one is whole. Feature settings that are not given stay too."""
    store.check_writable()
    balance = balance and read_option("balance", one_of(*BALANCES), balance)
    live = read_model(store)
    check_settings(live, features.only(["multi_label"]))
    if balance and live.settings.multi_label:
        raise InvalidSetting("--balance is for one class a record, and this model has --multi-label.")
    meta = _candidate_meta(live, features.only(FEATURE_OPTIONS))
    if (evicted := live.count(counters.EVICTED)) and not partial:
        raise StreamNBError(
            f"{evicted:,} records of model {live.name!r} have left its ledger, so a rebuild cannot learn "
            "them. Add --partial to go on without them."
        )
    needs = [] if partial else needing_text(live.meta, meta)
    sizes = _survey(store, live, needs, progress) if needs or balance else {}

    unfinished = store.in_role("unfinished")
    start_generation(unfinished, meta, replace=True)
    generation = read_model(unfinished).head.cursor.generation
    try:
        with Follower(store, unfinished, partial, Balancer(sizes, balance) if balance else None) as follower:
            with progress.stage("Rebuilding", live.ledger_size) as advance:
                follower.catch_up(advance)
            frozen = bool(live.meta.tuning and live.meta.tuning.frozen)
            with progress.tuning() as advance_tuning:
                if follower.target.records >= MIN_SAMPLE:
                    Refitter(unfinished, wait_briefly).tune(frozen, advance_tuning)
            built, lost = follower.target, follower.lost_classes()
            if not store.in_role("candidate").publish(generation, replace=True):
                raise unfinished.unknown_model()
    except BaseException:
        with suppress(StreamNBError):  # what it leaves could be what has filled the store
            if read_model(unfinished).head.cursor.generation == generation:
                unfinished.drop()
        raise
    notices = follower.notices
    if evicted:
        notices.append(f"{evicted:,} records had left the ledger, and are not in the candidate.")
    if lost:
        notices.append(f"The candidate lacks the classes {lost}, so 'promote' needs --partial too.")
    return {
        "documents": built.weight,
        "records": built.records,
        "vocabulary": built.vocabulary,
        "notices": notices,
    }


def _candidate_meta(live: Model, features: Choices) -> Meta:
    """The stop words and the sentence model that it keeps need not be found again."""
    settings, stop_list = features.over(live.settings), None
    if "stop_words" not in features.names:
        stop_list = live.meta.stop_list
        if {"tokenizer", "tokenizer_version"}.intersection(
            needing_text(live.meta, live.meta.but(settings=settings))
        ):
            split = splitter(settings)
            stop_list = tuple(sorted({word for old in stop_list for word in split(old)}))
    meta = new_meta(settings, stop_list, None if "embeddings" in features.names else live.meta.embeddings)
    eras = live.meta.eras or (live.meta.own_era,)
    return meta.but(eras=(*eras, meta.own_era), era=len(eras))


def _survey(store: Store, live: Model, needs: list[str], progress: Progress) -> Counter[str]:
    """The size of each class in the ledger. Raises if the options in `needs` lack a record's text."""
    sizes, without_text, era = Counter[str](), 0, live.meta.own_era
    with progress.stage("Reading", live.ledger_size) as advance:
        for step in reading.steps(store, Selection()):
            for _, history in step.histories():
                if (own := history.learned) and own.content and own.label is not None:
                    sizes[label_text(own.label)] += own.weight
                    without_text += bool(needs) and lacks_text(own.content, era)
            advance(len(step.entries))
    if without_text:
        raise InvalidSetting(
            f"Changing {' and '.join(map(flag, needs))} takes each record's text, and {without_text:,} "
            f"records of model {live.name!r} were learned without --keep-text. Their tokens allow other "
            "--ngrams, --field-pairs, a first --stem, and more --stop-words before that. Learn them again "
            "with --keep-text, or add --partial to leave their words as they are."
        )
    return sizes


class Balancer:
    """Says how many times each record counts, spreading the copies evenly over its class.

    >>> records = [Labelling(label, 0) for label in "aabbbbb"]
    >>> [list(map(Balancer({"a": 2, "b": 5}, way), records)) for way in BALANCES]
    [[2, 3, 1, 1, 1, 1, 1], [1, 1, 0, 1, 0, 1, 0]]
    """

    def __init__(self, sizes: Mapping[str, int], way: str) -> None:
        goal = (max if way == "over" else min)(sizes.values(), default=1)
        self._ratios = {label: Fraction(goal, size) for label, size in sizes.items()}
        self._owed: dict[str, Fraction] = {}
        self._least = int(way == "over")

    def __call__(self, labelling: Labelling) -> int:
        assert labelling.label is not None
        label, weight = label_text(labelling.label), labelling.weight
        owed = self._owed.get(label, 0) + weight * self._ratios.get(label, Fraction(1))
        copies = max(self._least, round(owed / weight))
        self._owed[label] = owed - copies * weight
        return copies
