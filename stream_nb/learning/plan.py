"""The feedback rules: what a batch of records does to the ledger."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count, repeat
from typing import cast

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.records import Label, Record, Withdrawal, label_text
from stream_nb.core.settings import Limits
from stream_nb.formats.values import MAX_COUNT
from stream_nb.learning.classes import check_allowed
from stream_nb.learning.delta import Delta
from stream_nb.learning.outcome import Outcome, Outranked
from stream_nb.learning.revision import Revision
from stream_nb.model import ledger
from stream_nb.model.conversion import awaited_content
from stream_nb.model.history import History, counts_alike, rank
from stream_nb.model.ledger import About, Awaiting, Content, Labelling
from stream_nb.model.state import Model
from stream_nb.store.protocol import Commit, Entries
from stream_nb.text.bags import Bags


class Plan:
    """Takes records in order. `stored` and `awaiting` hold what the store had for their ids."""

    def __init__(
        self, model: Model, now: int, limits: Limits, stored: Entries, awaiting: Mapping[bytes, bytes]
    ) -> None:
        self.outcome = Outcome()
        self.unjudged = Bags([])  # those with a first human label, for which no prediction was kept
        self._unjudged_classes: list[int] = []
        self._unjudged_keys: list[bytes] = []
        self._revision = Revision(model, now, stored, limits)
        self._catalogue = self._revision.catalogue
        self._model, self._now, self._awaiting = model, now, dict(awaiting)
        self._learned: list[int] = []
        self._unnamed, self._numbers = b"\xff" + secrets.token_bytes(8), count()

    def take_each(self, batch: Batch, bags: Bags, keys: Sequence[bytes | None], start: int) -> None:
        """Rejects are numbered from `start`."""
        rejects, settings = self.outcome.rejects, self._model.settings
        for index, (item, bag, key) in enumerate(zip(batch, bags, keys, strict=True), start):
            if isinstance(item, Skipped):
                self.outcome.tally.skipped += 1
                continue
            if isinstance(item, InvalidRecord):
                rejects.append((index, item))
                continue
            try:
                self._take(item, key, ledger.content_of(item, bag, settings) if item.has_content else None)
            except InvalidRecord as error:
                rejects.append((index, error.with_traceback(None)))
        self.outcome.tally.rejected = len(rejects)

    def take_new(self, batch: Batch, bags: Bags, keys: Sequence[bytes | None]) -> Commit | None:
        """`take_each` and `commit` for the usual batch: texts with human labels and new ids. Else None."""
        if (
            batch.others
            or None in batch.labels
            or self._revision.has_known_ids
            or any(self._awaiting.values())
        ):
            return None
        ids = cast(list[bytes], keys)
        if None in keys:
            ids = [key or self._unnamed + at.to_bytes(3) for at, key in enumerate(keys)]
        if len(set(ids)) < len(ids) or not self._catalogue.within_limits(bags):
            return None
        try:
            self._learned = self._catalogue.class_ids(cast(list[Label], batch.labels))
        except InvalidRecord:  # the classes before it have been added, as `take_each` would add them
            return None
        times = [self._now if ts is None else ts for ts in batch.times]
        entries = zip(self._learned, count(self._now), times, repeat(False), bags)  # the fields of `Entry`
        if batch.metas or self._model.settings.keep_text:
            texts = batch.texts if self._model.settings.keep_text else [None] * len(batch)
            abouts = map(About, map(batch.metas.get, range(len(batch))), texts)
            encoded = [
                ledger.encode((*e, 1, a) if a.meta or a.text is not None else e)
                for e, a in zip(entries, abouts, strict=True)
            ]
        else:
            encoded = list(map(ledger.encode, entries))
        self.unjudged, self._unjudged_classes, self.outcome.tally.learned = bags, self._learned, len(ids)
        self._unjudged_keys = ids
        self._count_labels()
        return self._revision.commit_new(Delta(bags, self._learned), ids, encoded)

    def commit(self) -> Commit:
        self._count_labels()
        return self._revision.commit()

    def judge_unjudged(self, index: int, predicted: Label, status: str) -> None:
        actual = self._catalogue.label(self._unjudged_classes[index])
        self.outcome.judge(self._unjudged_keys[index], predicted, status, actual)

    def _take(self, record: Record, key: bytes | None, content: Content | None) -> None:
        """Raises `InvalidRecord`, having changed nothing."""
        key = self._key(record, key, content)
        history, tagged, tally = self._revision.history(key), self._tagged(key), self.outcome.tally
        label = None if record.retract or record.label is None else self._model.resolve(record.label)
        meta = ((tagged.meta if tagged else None) or {}) | (record.meta or {})
        new = Labelling(label, self._now if record.ts is None else record.ts, record.auto, meta or None)
        if isinstance(record, Withdrawal):
            if not (learned := history.learned if history else None):
                tally.skipped += 1
                return
            new.ts = learned.ts if record.ts is None else new.ts
        if history and (history.erased or history.has_reverted(record, new)):
            tally.duplicates += 1
            self.outcome.barred.append((record.id, "erased" if history.erased else "reverted"))
            return

        old = history.in_force if history else None
        if label is not None:
            new.weight = record.weight or (old.weight if old and content is None else 1)
            new.content = _chosen(content, old.content if old else None)
            if new.content is None and tagged:
                new.content = awaited_content(tagged, self._model)
        if history and old and rank(new) < rank(old):
            tally.duplicates += 1
            self._take_outranked(record, key, history, old, new)
            return

        if label is None and history is None:
            raise _unknown_id(record, "was never learned, or has left the ledger", "remember")
        class_id = self._accept(record, new) if label is not None else None
        if class_id is None:
            self._stop_awaiting(key)
        elif not record.auto and (old is None or old.auto):
            self._judge(key, new, class_id, tagged)
        is_same = counts_alike(old, new) if old else label is None
        was_learned = old is not None and old.label is not None
        tally.duplicates += is_same
        if not is_same:
            tally.learned += not was_learned
            tally.corrected += was_learned and label is not None
            tally.retracted += was_learned and label is None
            self._learned += [class_id] if class_id else []
        history = history or self._revision.arrive(key, record.auto)
        was_auto = history.auto
        history.add(new)
        self._revision.put(key, history, was_auto=was_auto, recount=not is_same)

    def _key(self, record: Record, key: bytes | None, content: Content | None) -> bytes:
        if record.label is None and not record.retract:
            raise InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
        if key is None and record.retract:
            raise InvalidRecord("missing_id", "A retraction needs an id.", "id", "id_field")
        if key is None and content is None:
            raise InvalidRecord(
                "missing_content", "The record has neither text nor an id.", "text", "text_field"
            )
        return key or self._unnamed + next(self._numbers).to_bytes(3)

    def _take_outranked(
        self, record: Record, key: bytes, history: History, winner: Labelling, new: Labelling
    ) -> None:
        """It joins the history all the same, so that `revert` does not depend on the order of arrival."""
        if not self._is_same_class(new.label, winner.label):
            self.outcome.outranked.append(Outranked(record, new.ts, winner.ts, new.auto and not winner.auto))
        with suppress(InvalidRecord):
            if new.label is not None:
                check_allowed(self._model, new.label)
                self._checked_fields(record, new)
            history.add(new)
            self._revision.put(key, history)

    def _is_same_class(self, one: Label | None, other: Label | None) -> bool:
        if one is None or other is None:
            return one is other
        return label_text(one) == label_text(other) or (
            self._catalogue.known_id(one) or 0
        ) == self._catalogue.known_id(other)

    def _accept(self, record: Record, new: Labelling) -> int:
        """Gives `new` its class's own spelling, and returns the class."""
        assert new.label is not None
        fields = self._checked_fields(record, new)
        class_id = self._catalogue.class_id(new.label)
        self._catalogue.add(fields)
        new.label = self._catalogue.label(class_id)
        return class_id

    def _checked_fields(self, record: Record, new: Labelling) -> set[str | bytes]:
        if new.content is None:
            why = "has no text in this record, the ledger or the awaiting messages"
            raise _unknown_id(record, why, "await_labels")
        bag = new.content.bag
        if new.weight > 1 and bag.counts and new.weight * max(bag.counts.values()) > MAX_COUNT:
            message = f"A count times the record's weight of {new.weight:,} must be at most {MAX_COUNT:,}."
            raise InvalidRecord("invalid_field", message, "counts")
        return self._catalogue.new_fields(bag)

    def _tagged(self, key: bytes) -> Awaiting | None:
        if not (stored := self._awaiting.get(key)):
            return None
        return ledger.decode_awaiting(stored, ledger.oldest_awaited(self._model.settings, self._now))

    def _stop_awaiting(self, key: bytes) -> None:
        if self._awaiting.pop(key, None) is not None:
            self._revision.stop_awaiting(key)

    def _judge(self, key: bytes, new: Labelling, class_id: int, tagged: Awaiting | None) -> None:
        if tagged and tagged.served is not None:
            served = self._model.resolve(tagged.served)
            self.outcome.judge(key, served, tagged.status, self._catalogue.label(class_id))
        elif new.content:
            self.unjudged.append(new.content.bag)
            self._unjudged_classes.append(class_id)
            self._unjudged_keys.append(key)

    def _count_labels(self) -> None:
        self.outcome.labels.update({self._catalogue.label(c): n for c, n in Counter(self._learned).items()})


def _chosen(given: Content | None, held: Content | None) -> Content | None:
    """What is given replaces what the ledger holds. Where they count alike, the held bag stays."""
    if not (given and held and given.bag.is_like(held.bag)):
        return given or held
    return Content(held.bag, held.text if given.text is None else given.text, given.given)


def _unknown_id(record: Record, why: str, option: str) -> InvalidRecord:
    return InvalidRecord("unknown_id", f"The id {record.id!r} {why}.", "id", option)
