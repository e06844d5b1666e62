"""`suggest`: what is most worth labelling, without near-duplicates. `queue` does it for awaiting messages."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import WrongValue, shown
from stream_nb.core.records import Label, label_text
from stream_nb.lifecycle.listing import Listed
from stream_nb.model import ledger
from stream_nb.model.random_sample import human_labels
from stream_nb.model.state import Model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bag, Bags
from stream_nb.tuning.learned import LedgerHashes, content_hash

ALIKE = 0.7  # two messages are near-duplicates if they share this much of the features that either has
_SPARE = 1000  # candidates that are gathered before the list is thinned again
_LAST = (math.inf, math.inf)
MAX_LIMIT = 10_000
STEP = 1000  # messages that are scored at a time, for which other users of the scorer wait
_TOP = 5  # classes that a suggestion names
# Each batch comes with a function that gives the record at an index, as the user has it.
Originals = Iterable[tuple[Batch, Callable[[int], Listed]]]


class Candidate(NamedTuple):
    """A scored message. `ticket` is a random number, and `source` whatever the caller needs to show it."""

    margin: float  # by which its answer holds; 0 if the model has nothing to go on
    ticket: float
    key: bytes | None
    bag: Bag
    probabilities: dict[Label, float]
    source: Any
    labels: list[Label] | None = None  # the chosen ones, under --multi-label

    @property
    def rank(self) -> tuple[float, float]:
        return self.margin, self.ticket


class Shortlist:
    """It keeps twice `size`, so that enough are left when later messages displace their like."""

    def __init__(self, size: int) -> None:
        self.worst = _LAST  # no candidate that ranks after this can be among them
        self._most = 2 * size
        self._held: list[Candidate] = []

    def add(self, candidates: Iterable[Candidate]) -> None:
        self._held += candidates
        if len(self._held) > 2 * self._most + _SPARE:
            self._held = self.best(self._most)
            self.worst = self._held[-1].rank if len(self._held) == self._most else _LAST

    def best(self, count: int, besides: Sequence[Bag] = ()) -> list[Candidate]:
        """Smallest margin first. None is like another, or like one of `besides`."""
        ranked = sorted(self._held, key=lambda one: one.rank)
        by_message = _presence([*besides, *(one.bag for one in ranked)])
        by_feature, sizes = by_message.T.tocsr(), np.diff(by_message.indptr)
        is_covered = np.zeros(len(sizes), bool)
        chosen: list[Candidate] = []
        keys: set[bytes | None] = set()
        for at in range(len(sizes)):
            if len(chosen) >= count:
                break
            if at >= len(besides):
                one = ranked[at - len(besides)]
                if is_covered[at] or (one.key is not None and one.key in keys):
                    continue
                chosen.append(one)
                keys.add(one.key)
            own = by_message.indices[by_message.indptr[at] : by_message.indptr[at + 1]]
            shared = np.bincount(by_feature[own].indices, minlength=len(sizes))
            is_covered |= shared >= ALIKE * (sizes + len(own) - shared)
        return chosen


def _presence(bags: Sequence[Bag]) -> sparse.csr_array:
    """Shape (bags, features). These are its keys, counted or not, and each number with its field's name."""
    numbers: dict[object, int] = {}
    columns, ends = [], [0]
    for bag in bags:
        features = {*bag.keys.split(), *(bag.counts or ()), *(bag.numeric or {}).items()}
        columns += [numbers.setdefault(feature, len(numbers)) for feature in features]
        ends.append(len(columns))
    return sparse.csr_array((np.ones(len(columns), bool), columns, ends), (len(bags), len(numbers) + 1))


@dataclass(frozen=True)
class Wanted:
    """How many messages, and what share of them is drawn at random."""

    limit: int = 20
    random_share: float = 0.1
    chance: np.random.Generator = field(default_factory=np.random.default_rng)

    def __post_init__(self) -> None:
        check_limit(self.limit)
        if type(self.random_share) not in (int, float) or not 0 <= self.random_share <= 1:
            raise WrongValue("random_share", f"a number from 0 to 1, not {shown(self.random_share)}")

    def random_among(self, count: int) -> int:
        """Rounded by chance, so that the share also holds for someone who asks for one at a time."""
        return min(count, int(count * self.random_share + self.chance.random()))


def check_limit(limit: int) -> None:
    if type(limit) is not int or not 0 < limit <= MAX_LIMIT:
        raise WrongValue("limit", f"a whole number from 1 to {MAX_LIMIT:,}, not {shown(limit)}")


def suggest_from(store: Store, scorer: Scorer, batches: Originals, wanted: Wanted) -> list[Listed]:
    """The random ones are only marked. They are no served traffic, so the store does not remember them."""
    shortlist, randoms = Shortlist(wanted.limit), wanted.random_among(wanted.limit)
    drawn: list[Candidate] = []
    for candidates, original in _unlabelled(store, scorer, batches, wanted.chance):
        to_beat = drawn[-1].ticket if drawn and len(drawn) == randoms else float(bool(randoms))
        kept = [
            one._replace(source=original(one.source))
            for one in candidates
            if one.rank < shortlist.worst or one.ticket < to_beat
        ]
        drawn = heapq.nsmallest(randoms, drawn + kept, key=lambda one: one.ticket)
        shortlist.add(kept)
    drawn = list({one.key or one.ticket: one for one in drawn}.values())  # a file may repeat an id
    doubtful = shortlist.best(wanted.limit - len(drawn), [one.bag for one in drawn])
    return [{**one.source, **verdict(one, is_random)} for one, is_random in mixed(doubtful, drawn)]


def scored(
    scorer: Scorer,
    bags_under: Callable[[Model], Bags],
    keys: Sequence[bytes | None],
    tickets: Iterable[float],
) -> list[Candidate]:
    """Each one's `source` is its index."""
    made: list[Bags] = []

    def bags(model: Model) -> Bags:
        made[:] = [bags_under(model)]
        return made[0]

    parts = scorer.answer_bags(bags, _TOP)
    margins, shares, labels = [], [], list[list[Label] | None]()
    for part in parts:
        ranking, is_blind = part.ranking, np.array(part.statuses) == "no_evidence"
        margins += np.where(is_blind, 0.0, ranking.margins()).tolist()
        labels += ranking.label_lists()
        shares += list(ranking.probabilities(lambda label: label))
    return list(map(Candidate, margins, tickets, keys, made[0], shares, range(len(keys)), labels))


def mixed(doubtful: Sequence[Candidate], drawn: Sequence[Candidate]) -> list[tuple[Candidate, bool]]:
    """The random ones are spread evenly, so that whoever stops early has labelled a share of them too."""
    placed = [
        ((at + 0.5) / len(some), one, some is drawn)
        for some in (doubtful, drawn)
        for at, one in enumerate(some)
    ]
    return [(one, is_random) for _, one, is_random in sorted(placed, key=lambda entry: entry[0])]


def verdict(candidate: Candidate, is_random: bool) -> dict[str, Any]:
    label, confidence = next(iter(candidate.probabilities.items()), (None, None))
    shares = {label_text(one): share for one, share in candidate.probabilities.items()}
    suggested = label if candidate.labels is None else candidate.labels
    return {"suggested": suggested, "confidence": confidence, "probabilities": shares, "random": is_random}


def _unlabelled(
    store: Store, scorer: Scorer, batches: Originals, chance: np.random.Generator
) -> Iterator[tuple[list[Candidate], Callable[[int], Listed]]]:
    """Those that no person has labelled, under their id or as the same content under any other."""
    model = scorer.refresh()
    known = LedgerHashes(store, lambda _, one: [content_hash(one.bag)] if one.bag and not one.auto else [])
    for batch, original in batches:
        start, rejected = 0, {at for at, _ in batch.untaggable()}
        while some := batch.step(start, STEP, bounds.CHARACTERS_PER_STEP):
            keys = [None if one is None else ledger.id_key(one) for one in some.ids]
            labelled = human_labels(store, model, list(filter(None, keys)))
            found = scored(scorer, partial(_bags_of, some), keys, chance.random(len(some)).tolist())
            copies = known.copies(content_hash(one.bag) for one in found)
            fresh = (one._replace(source=start + one.source) for one in found if not copies[one.source])
            yield [one for one in fresh if one.source not in rejected and one.key not in labelled], original
            start += len(some)


def _bags_of(batch: Batch, model: Model) -> Bags:
    return model.featurizer.bags(batch)
