"""The feedback rules: what a batch of records does to the ledger, and the commit that makes it so."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, count, repeat
from typing import cast

from stream_nb.batch import Batch
from stream_nb.errors import InvalidRecord
from stream_nb.features.bags import Bag, Bags
from stream_nb.learning.catalogue import Catalogue
from stream_nb.learning.delta import Delta
from stream_nb.learning.outcome import Outcome, Outranked
from stream_nb.model import counters, ledger
from stream_nb.model.ledger import Entry
from stream_nb.model.state import Model
from stream_nb.records import Label, Record
from stream_nb.settings import Limits
from stream_nb.store.protocol import QUEUES, VERSION_BYTES, Commit, Entries
from stream_nb.values import MAX_COUNT


class Plan:
    """Takes records in order. `stored` and `awaiting` hold what the store had for their ids."""

    def __init__(
        self, model: Model, now: int, limits: Limits, stored: Entries, awaiting: Mapping[bytes, bytes]
    ) -> None:
        self.outcome = Outcome()
        self.unjudged = Bags([])  # those with a first human label, for which no prediction was kept
        self._unjudged_classes: list[int] = []
        self.catalogue = Catalogue(model, limits)
        self._model, self._now, self._stored, self._awaiting = model, now, stored, awaiting
        self._before = {key: self._decoded(stored[key]) for key in compress(stored, stored.values())}
        self._after: dict[bytes, Entry] = {}
        self._arrivals: tuple[list[bytes], list[bytes]] = ([], [])  # new ids: human, automatic
        self._adopted: dict[bytes, int] = {}  # automatic ids that turned human, and when they were born
        self._changed: set[bytes] = set()  # also if changed back: that restores pruned words
        self._learned: list[int] = []
        self._unnamed = b"\xff" + secrets.token_bytes(8)

    def take_each(self, batch: Batch, bags: Bags, keys: Sequence[bytes | None], start: int) -> None:
        """Rejects are numbered from `start`."""
        rejects = self.outcome.rejects
        for index, (item, bag, key) in enumerate(zip(batch, bags, keys, strict=True), start):
            if isinstance(item, InvalidRecord):
                rejects.append((index, item))
                continue
            try:
                self._take(item, key, bag if item.has_content else None)
            except InvalidRecord as error:
                rejects.append((index, error.with_traceback(None)))
        self.outcome.tally.rejected = len(rejects)

    def take_new(self, batch: Batch, bags: Bags, keys: Sequence[bytes | None]) -> Commit | None:
        """`take_each` and `commit` for the usual batch: texts with human labels and new ids. Else None."""
        if batch.others or None in batch.labels or self._before or any(self._awaiting.values()):
            return None
        ids = cast(list[bytes], keys)
        if None in keys:
            ids = [key or self._unnamed + at.to_bytes(3) for at, key in enumerate(keys)]
        if len(set(ids)) < len(ids) or not self.catalogue.within_limits(bags):
            return None
        try:
            self._learned = self.catalogue.class_ids(cast(list[Label], batch.labels))
        except InvalidRecord:  # the classes before it have been added, as `take_each` would add them
            return None
        times = [self._now if ts is None else ts for ts in batch.times]
        entries = zip(
            self._learned, count(self._now), times, repeat(False), bags
        )  # each an `Entry` of weight 1
        self._arrivals[False].extend(ids)
        self.unjudged, self._unjudged_classes, self.outcome.tally.learned = bags, self._learned, len(ids)
        learned = dict(zip(ids, map(ledger.encode, entries), strict=True))
        return self._commit(Delta(bags, self._learned), learned, {})

    def unjudged_label(self, index: int) -> Label:
        return self.catalogue.label(self._unjudged_classes[index])

    def _take(self, record: Record, key: bytes | None, bag: Bag | None) -> None:
        """Raises `InvalidRecord`, having changed nothing."""
        if record.label is None and not record.retract:
            raise InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
        if key is None:
            if record.retract:
                raise InvalidRecord("missing_id", "A retraction needs an id.", "id", "id_field")
            if bag is None:
                raise InvalidRecord(
                    "missing_content", "The record has neither text nor an id.", "text", "text_field"
                )
            key = self._unnamed + len(self._after).to_bytes(3)
        old = self._after.get(key) or self._before.get(key)
        ts, auto, tally = self._now if record.ts is None else record.ts, record.auto, self.outcome.tally
        if old and (not auto, ts) < (not old.auto, old.ts):
            tally.duplicates += 1
            if self._disagrees(record, old):
                self.outcome.outranked.append(Outranked(record, ts, old.ts, auto and not old.auto))
            return

        if record.retract:
            if old is None:
                raise _unknown_id(record, "was never learned, or has left the ledger", "remember")
            class_id, bag, weight = 0, None, 1
        else:
            weight = record.weight or (old.weight if old and bag is None else 1)
            class_id, bag = self._labelled(record, key, bag, weight, old)

        if old and old.bag and bag and bag.is_like(old.bag):
            bag = old.bag
        is_same = old is not None and (class_id, bag, weight) == (old.class_id, old.bag, old.weight)
        if old is None or old.bag is None:
            tally.learned += bag is not None
            tally.duplicates += bag is None
        elif bag is None:
            tally.retracted += 1
        elif is_same:
            tally.duplicates += 1
        else:
            tally.corrected += 1
        if not is_same:
            self._changed.add(key)
            if bag is not None:
                self._learned.append(class_id)

        if old is None:
            born = self._now + len(self._arrivals[auto])
            self._arrivals[auto].append(key)
        else:
            born = old.born
            if old.auto and not auto:
                self._adopted[key] = born
        self._after[key] = Entry(class_id, born, ts, auto, bag, weight)

    def commit(self) -> Commit:
        delta, learned, rewritten = Delta(), {}, {}
        for key, entry in self._after.items():
            if (old := self._before.get(key)) is not None:
                if key not in self._changed:
                    if old != entry:  # its counts stay those of the version that learned it
                        rewritten[key] = self._stored[key][:VERSION_BYTES] + ledger.encode_entry(entry)
                    continue
                if old.bag is not None:
                    delta.unlearn(old.class_id, old.bag, ledger.learned_at(self._stored[key]), old.weight)
            if entry.bag is not None:
                delta.learn(entry.class_id, entry.bag, entry.weight)
            learned[key] = ledger.encode_entry(entry)
        return self._commit(delta, learned, rewritten)

    def _commit(self, delta: Delta, learned: Entries, rewritten: Entries) -> Commit:
        meta, still_empty = self.catalogue.changed()
        if meta.format < 2 and any(entry.weight > 1 for entry in self._after.values()):
            meta = meta.but(format=2)  # release 1.0 would unlearn a weighted record only once
        commit = self._model.commit(
            self._now
            + len(self._after or learned),  # so that the next commit's records are born later than these
            meta,
            assumes={"ledger": self._stored, **self._model.unchanged(*still_empty)},
            writes={"ledger": rewritten},
            learned=learned,
            counters=delta.counters(),
            cells=delta.cells(meta.settings.field_pairs),
        )
        for queue, ids in zip(QUEUES, self._arrivals, strict=True):
            adopted = self._adopted if queue == "human" else {}
            if ids or adopted:
                commit.counters[counters.slots_of(queue)] = len(ids) + len(adopted)
                commit.writes[queue] = ledger.pages(self._now, ids)
                for key, born in adopted.items():
                    commit.writes[queue] |= ledger.pages(born, [key])
        self.outcome.labels.update({self.catalogue.label(c): n for c, n in Counter(self._learned).items()})
        return commit

    def _labelled(
        self, record: Record, key: bytes, bag: Bag | None, weight: int, old: Entry | None
    ) -> tuple[int, Bag]:
        assert record.label is not None
        tagged = None
        if key in self._awaiting:
            tagged = ledger.decode_awaiting(
                self._awaiting[key], ledger.oldest_awaited(self._model.settings, self._now)
            )
        bag = bag or (old and old.bag) or (tagged and tagged.bag) or None
        if bag is None:
            raise _unknown_id(
                record, "has no text in this record, the ledger or the awaiting messages", "await_labels"
            )
        if weight > 1 and bag.counts and weight * max(bag.counts.values()) > MAX_COUNT:
            message = f"A count times the record's weight of {weight:,} must be at most {MAX_COUNT:,}."
            raise InvalidRecord("invalid_field", message, "counts")
        fields = self.catalogue.new_fields(bag)
        class_id = self.catalogue.class_id(record.label)
        if fields:
            self.catalogue.add(fields)
        if not record.auto and (old is None or old.auto):
            if tagged and tagged.served is not None:
                self.outcome.verdicts.append(
                    (self._model.resolve(tagged.served), self.catalogue.label(class_id))
                )
            else:
                self.unjudged.append(bag)
                self._unjudged_classes.append(class_id)
        return class_id, bag

    def _disagrees(self, record: Record, entry: Entry) -> bool:
        if record.retract or record.label is None or entry.bag is None:
            return record.retract != (entry.bag is None)
        return self.catalogue.known_id(record.label) != entry.class_id

    def _decoded(self, stored: bytes) -> Entry:
        entry = ledger.decode_entry(stored)
        entry.class_id = self._model.meta.merged.get(entry.class_id, entry.class_id)
        return entry


def _unknown_id(record: Record, why: str, option: str) -> InvalidRecord:
    return InvalidRecord("unknown_id", f"The id {record.id!r} {why}.", "id", option)
