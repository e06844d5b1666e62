"""`suggest` among the awaiting messages: the random draw, the doubtful ones, and the reviewers' claims."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from stream_nb.core.errors import StreamNBError
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.listing import Listed, shown_message
from stream_nb.model import ledger, random_sample
from stream_nb.model.catalogue import CLAIMS, SAMPLE, Claim, Draw
from stream_nb.model.conversion import awaited_content
from stream_nb.model.ledger import Awaiting
from stream_nb.model.state import Model
from stream_nb.review.suggest import STEP, Candidate, Shortlist, Wanted, mixed, scored, verdict
from stream_nb.scoring.scorer import Scorer
from stream_nb.store.protocol import Conflict, Store
from stream_nb.text.bags import Bags

HELD_FOR, SKIPPED_FOR = 5 * 60 * 10**6, 60 * 60 * 10**6  # microseconds
_MOST_SKIPS = 5000  # beyond which the oldest are forgotten
POOL = 5000  # awaiting messages that are scored for one answer, or five times the limit if that is more
_ATTEMPTS = 50  # each is lost only to another reviewer who got an answer
_NOTES = [CLAIMS.key, SAMPLE.key]


class Claims:
    """Who has which message in hand at `now`, as one reviewer sees it. One without a name claims nothing."""

    def __init__(self, note: bytes, reviewer: str | None, now: int) -> None:
        self._me = None if reviewer is None else xxh3_64_intdigest(reviewer.encode(errors="replace"))
        self._now = now
        live = [one for one in CLAIMS.decode(note) or () if one.until > now]
        self._skips = [one for one in live if one.is_skip]
        self._others = [one for one in live if one.reviewer != self._me and not one.is_skip]
        self.own = [one.key for one in live if one.reviewer == self._me and not one.is_skip]
        self.of_others = {one.key for one in self._others}
        self.skipped = {one.key for one in self._skips if one.reviewer == self._me}

    def holding(self, keys: Iterable[bytes], skipped: Collection[bytes]) -> bytes:
        """The note in which this reviewer has just these in hand, and has also skipped those."""
        claims, skips = list(self._others), list(self._skips)
        if self._me is not None:
            claims += [Claim(key, self._me, self._now + HELD_FOR) for key in keys]
            skips += [Claim(key, self._me, self._now + SKIPPED_FOR, True) for key in skipped]
        return CLAIMS.encode(claims + skips[-_MOST_SKIPS:])


class Queue(NamedTuple):
    records: list[Listed]
    waiting: int  # messages without a person's label; an estimate if there are more than the pool holds


class _Message(NamedTuple):
    tagged_at: int
    awaiting: Awaiting
    is_labelled: bool
    was_learned: bool  # before it was tagged, so that its answer proves nothing


def suggest_awaiting(
    store: Store,
    scorer: Scorer,
    wanted: Wanted,
    reviewer: str | None = None,
    release: Sequence[str | int] = (),
) -> Queue:
    """Nothing comes that another reviewer has in hand. `release` names messages that this one skips."""
    store.check_writable()
    model = scorer.refresh()
    if not model.settings.await_labels:
        raise StreamNBError(
            f"Model {store.model!r} keeps no tagged messages, so none wait for a label. Turn that on with "
            "'stream-nb configure --await-labels 7d', or give 'stream-nb suggest' a file."
        )
    pool = _Pool(store, scorer, model, wanted)
    for _ in range(_ATTEMPTS):
        try:
            return Queue(_hand_out(store, pool, wanted, reviewer, release), pool.waiting)
        except Conflict:
            pool.model = scorer.refresh()
    raise store.conflict()


def for_learning(record: Listed, model: Model) -> Listed:
    """The record in a form that `learn` reads as it was meant, once it has a label.

    A time would date the label back. Tokens would be learned without their n-grams or vector, so under
    another name they leave `learn` to take the stored features.
    """
    names = {"ts": "tagged_at"}
    if "text" not in record and (model.settings.ngrams > 1 or model.dimensions):
        names |= {name: f"stored_{name}" for name in ("counts", "numeric", "categorical", "tokens")}
    return {names.get(name, name): value for name, value in record.items()}


class _Pool:
    """A uniform sample of the awaiting messages, labelled or not. `order` is a random one."""

    def __init__(self, store: Store, scorer: Scorer, model: Model, wanted: Wanted) -> None:
        self._store, self._scorer, self.model = store, scorer, model
        self._oldest = ledger.oldest_awaited(model.settings, store.read({}).now)
        self._seed, self._total = int(wanted.chance.integers(2**63)), 0
        self.messages: dict[bytes, _Message] = {}
        self.unlabelled: dict[bytes, Candidate] = {}
        size = max(POOL, 5 * wanted.limit)
        self.order = list(dict.fromkeys(heapq.nsmallest(size, self._keys(), self._ticket)))
        self.add(self.order)
        share = len(self.unlabelled) / max(len(self.order), 1)
        self.waiting = len(self.unlabelled) if self._total <= size else round(share * self._total)

    def add(self, keys: Sequence[bytes]) -> None:
        """Reads and scores those that are still waiting."""
        store, keys = self._store, [key for key in keys if key not in self.messages]
        for start in range(0, len(keys), STEP):
            stored = reading.read_entries(store, self.model, keys[start : start + STEP], "awaiting").entries
            histories = dict(reading.read_entries(store, self.model, list(stored)).histories())
            for key, value in stored.items():
                if message := ledger.decode_awaiting(value, self._oldest):
                    time, history = ledger.tagged_at(value), histories.get(key)
                    is_labelled = bool(history and history.learned and not history.learned.auto)
                    was_learned = bool(history and is_labelled and history.born < time)
                    self.messages[key] = _Message(time, message, is_labelled, was_learned)
            if some := [key for key in stored if key in self.messages and not self.messages[key].is_labelled]:
                found = scored(self._scorer, partial(self._bags, some), some, map(self._ticket, some))
                self.unlabelled.update(zip(some, found, strict=True))

    def notice_labels(self, keys: Sequence[bytes]) -> bool:
        """Whether any of these has been labelled since it was read."""
        labelled = random_sample.human_labels(self._store, self.model, keys)
        for key in labelled:
            self.messages[key] = self.messages[key]._replace(is_labelled=True)
            del self.unlabelled[key]
        return bool(labelled)

    def _bags(self, keys: list[bytes], model: Model) -> Bags:
        return Bags.of(awaited_content(self.messages[key].awaiting, model).bag for key in keys)

    def _keys(self) -> Iterator[bytes]:
        for entries in self._store.scan("awaiting"):
            keys = [key for key, stored in entries.items() if ledger.tagged_at(stored) >= self._oldest]
            self._total += len(keys)
            yield from keys

    def _ticket(self, key: bytes) -> int:
        return xxh3_64_intdigest(key, self._seed)


def _hand_out(
    store: Store, pool: _Pool, wanted: Wanted, reviewer: str | None, release: Sequence[str | int]
) -> list[Listed]:
    """Raises `Conflict` if anyone has claimed or drawn since the notes were read."""
    found = store.read({"notes": _NOTES})
    before = dict(zip(_NOTES, found.values["notes"], strict=True))
    held, draws = Claims(before[CLAIMS.key], reviewer, found.now), SAMPLE.decode(before[SAMPLE.key]) or []
    # Answers from before a switch say nothing of this model, so they are not in its sample.
    released, drawn = (
        set(map(ledger.id_key, release)),
        [one.key for one in draws if one.era == pool.model.meta.era],
    )
    pool.add([*held.own, *held.of_others, *drawn])
    barred = held.of_others | held.skipped | released
    free = {key: one for key, one in pool.unlabelled.items() if key not in barred}

    own = [free.pop(key) for key in held.own if key in free][: wanted.limit]
    randoms = wanted.random_among(wanted.limit - len(own))
    lucky = [key for key in drawn if key in free][:randoms]  # drawn earlier, and still without a label
    new = _draw(pool, randoms - len(lucky), set(drawn), set(free), found.now)
    lucky += [one.key for one in new if one.key in free]
    is_drawn = {*drawn, *lucky}
    by_chance = [free.pop(key) for key in lucky]

    shortlist = Shortlist(wanted.limit)
    shortlist.add(free.values())
    in_hand = [*own, *by_chance, *(pool.unlabelled[key] for key in barred if key in pool.unlabelled)]
    doubtful = shortlist.best(wanted.limit - len(own) - len(by_chance), [one.bag for one in in_hand])
    chosen = [*own, *(one for one, _ in mixed(doubtful, by_chance))]
    keys = [one.key for one in chosen if one.key is not None]
    # Another reviewer may have labelled one, and let go of it, since the pool was read.
    if pool.notice_labels(keys):
        raise store.conflict()
    after = {
        CLAIMS.key: held.holding(keys, released & pool.messages.keys()),
        SAMPLE.key: SAMPLE.encode((draws + new)[-random_sample.MOST :]),
    }
    if after != before:
        store.put(pool.model.head.cursor.generation, "notes", after, before)
    return [_shown(pool, key) | verdict(pool.unlabelled[key], key in is_drawn) for key in keys]


def _draw(pool: _Pool, count: int, drawn: set[bytes], free: set[bytes], now: int) -> list[Draw]:
    """Draws until `count` can be handed out.

    Messages that are labelled or claimed take part too. They were picked for being hard, so a draw from
    the rest alone would flatter the model.
    """
    draws: list[Draw] = []
    passed: list[Draw] = []
    for key in pool.order:
        if not count:
            break
        if key in drawn or not (message := pool.messages.get(key)) or message.was_learned:
            continue
        if (one := message.awaiting).era != pool.model.meta.era:
            continue
        draw = Draw(
            key, one.served, one.confidence, one.status, now, message.tagged_at, one.era, None, one.renames
        )
        if key in free:
            for other in passed:
                other.counts_with = key
            draws, passed, count = [*draws, *passed, draw], [], count - 1
        else:
            passed.append(draw)
    return draws


def _shown(pool: _Pool, key: bytes) -> Listed:
    message = pool.messages[key]
    record = shown_message(key, message.tagged_at, message.awaiting, pool.model)
    return {name: value for name, value in record.items() if name not in ("label", "label_source", "history")}
