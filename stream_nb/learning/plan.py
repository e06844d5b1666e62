"""The feedback rules: what a batch of records does to the ledger."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count, repeat
from typing import Any, cast

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.records import Change, Labels, Provenance, Record, Withdrawal, label_key, members
from stream_nb.core.settings import Limits
from stream_nb.formats.labels import needs_multi_label
from stream_nb.formats.values import MAX_COUNT
from stream_nb.learning.classes import as_taken_by, check_allowed
from stream_nb.learning.delta import Delta
from stream_nb.learning.ids import are_unrelated, is_reused
from stream_nb.learning.outcome import Outcome, Outranked
from stream_nb.learning.revision import Revision
from stream_nb.model import ledger
from stream_nb.model.conversion import awaited_content
from stream_nb.model.history import History, counts_alike, rank, updated
from stream_nb.model.ledger import About, Awaiting, Content, Entry, Labelling
from stream_nb.model.state import Model
from stream_nb.store.protocol import ABSENT, Commit, Entries
from stream_nb.text.bags import Bags


class Plan:
    """Takes records in order. `stored` and `awaiting` hold what the store had for their ids."""

    def __init__(
        self, model: Model, now: int, limits: Limits, stored: Entries, awaiting: Mapping[bytes, bytes]
    ) -> None:
        self.outcome, self.took_new = Outcome(), False
        self.unjudged = Bags([])  # those with a first human label, for which no prediction was kept
        self._unjudged_labels: list[Labels] = []
        self._unjudged_keys: list[bytes] = []
        self._revision = Revision(model, now, stored, limits)
        self._classes = self._revision.classes
        self._model, self._now, self._awaiting = model, now, dict(awaiting)
        self._learned: list[Labels] = []
        self._notes_reuse = False
        self._unnamed, self._numbers = b"\xff" + secrets.token_bytes(8), count()

    def take_each(
        self, batch: Batch, bags: Bags, keys: Sequence[bytes | None], start: int, notes_reuse: bool
    ) -> None:
        """Rejects are numbered from `start`. Each item arrives a microsecond after the last."""
        self._notes_reuse = notes_reuse
        rejects, settings = self.outcome.rejects, self._model.settings
        for index, (item, bag, key) in enumerate(zip(batch, bags, keys, strict=True), start):
            if isinstance(item, Skipped):
                self.outcome.tally.skipped += 1
                continue
            time = self._now + index - start
            if isinstance(item, InvalidRecord):
                item.time = time
                rejects.append((index, item))
                continue
            try:
                content = ledger.content_of(item, bag, settings) if item.has_content else None
                self._take(item, self._key(item, key, content), content, item.arrived or time)
            except InvalidRecord as error:
                error.time = item.arrived or time
                rejects.append((index, error.with_traceback(None)))
        self._revision.until = self._now + len(batch)
        self.outcome.tally.rejected = len(rejects)

    def take_new(self, batch: Batch, bags: Bags, keys: Sequence[bytes | None]) -> Commit | None:
        """`take_each` and `commit` for the usual batch: texts with human labels and new ids. Else None."""
        is_known = self._revision.has_known_ids or any(self._awaiting.values())
        if batch.others or None in batch.labels or is_known:
            return None
        ids = cast(list[bytes], keys)
        if None in keys:
            ids = [key or self._unnamed + at.to_bytes(3) for at, key in enumerate(keys)]
        if len(set(ids)) < len(ids) or not self._classes.within_limits(bags):
            return None
        try:
            self._learned, classes = self._classes.all_accepted(cast(list[Labels], batch.labels))
        except InvalidRecord:  # the classes before it have been added, as `take_each` would add them
            return None
        texts = batch.texts if self._model.settings.keep_text else repeat(None)
        abouts: Iterable[About | None] = repeat(None)
        if batch.metas or self._model.settings.keep_text:
            given = zip(map(batch.metas.get, range(len(batch))), texts, strict=False)
            abouts = (About(meta, text=text) if meta or text is not None else None for meta, text in given)
        times = [born if ts is None else ts for born, ts in enumerate(batch.times, self._now)]
        undated = [ts is None for ts in batch.times]
        class_ids, label_ids = ([one[part] for one in classes] for part in (0, 1))
        columns: tuple[Any, ...] = class_ids, count(self._now), times, repeat(False), bags, repeat(1), abouts
        entries = list(map(Entry, *columns, undated, label_ids))
        self.unjudged, self._unjudged_labels, self.outcome.tally.learned = bags, self._learned, len(ids)
        self._unjudged_keys, self.took_new = ids, True
        self._count_labels()
        return self._revision.commit_new(Delta(bags, classes), ids, entries)

    def commit(self) -> Commit:
        self._count_labels()
        return self._revision.commit()

    def judge_unjudged(self, index: int, predicted: Labels, status: str) -> None:
        self.outcome.judge(self._unjudged_keys[index], predicted, status, self._unjudged_labels[index])

    def _take(self, record: Record, key: bytes, content: Content | None, time: int) -> None:
        """Raises `InvalidRecord`, having changed nothing."""
        history, tally = self._revision.history(key), self.outcome.tally
        old, held = (history.in_force, history.content) if history else (None, None)
        if isinstance(record, Withdrawal) and not (history and history.learned):
            tally.skipped += 1
            return
        tagged = self._tagged(key, content)
        new = self._labelling(record, content, time, history, tagged)
        if history and (history.erased or history.has_reverted(record, new)):
            tally.duplicates += 1
            self.outcome.barred.append((record.id, "erased" if history.erased else "reverted"))
            return
        if record.seen is not None and old and self._was_not_seen(old, new, record.seen):
            raise InvalidRecord("outdated", "Someone has given it another label since you saw it.", "seen")
        is_other = bool(history and content and new.label is not None and is_reused(history, content.bag))
        if history and old and rank(new) < rank(old):
            if content and not is_other:
                history.meta = (record.meta or {}) | history.meta
            self._take_outranked(record, key, history, old, new)
        elif new.label is None and history is None:
            raise _unknown_id(record, "was never learned, or has left the ledger", "remember")
        else:
            if is_label := new.label is not None:
                self._accept(record, new)
            if not is_label or (self._awaiting.get(key) and content and not tagged):
                self._stop_awaiting(key)
            if not record.auto and (old is None or old.auto):
                self._judge(key, new, tagged)
            is_same = counts_alike(old, new) if old else not is_label
            was_learned = old is not None and old.label is not None
            tally.duplicates += is_same
            if not is_same:
                tally.learned += not was_learned
                tally.corrected += was_learned and is_label
                tally.retracted += was_learned and not is_label
                self._learned.append(members(new.label))
            history = history or self._revision.arrive(key, record.auto)
            was_auto = history.auto
            if is_label:
                own = history.meta if held and not is_other else (tagged.meta if tagged else None) or {}
                history.meta = _record_meta(own, record)
            history.add(new, record.ts is not None)
            self._revision.put(key, history, was_auto=was_auto, recount=not is_same)
        if is_other and self._notes_reuse:
            self.outcome.reused.append(record.id)

    def _was_not_seen(self, old: Labelling, new: Labelling, seen: int) -> bool:
        """Changes to a set never collide, and neither does a request that is sent again."""
        is_newer = old.label is not None and not old.auto and seen < old.ts != new.ts
        return is_newer and not new.change and not self._is_same_class(old.label, new.label)

    def _labelling(
        self,
        record: Record,
        content: Content | None,
        time: int,
        history: History | None,
        tagged: Awaiting | None,
    ) -> Labelling:
        """What the record says, with what it leaves out taken from the ledger or the awaiting message."""
        old, held = (history.in_force, history.content) if history else (None, None)
        new = Labelling(None, time if record.ts is None else record.ts, record.auto, record.meta)
        if old and isinstance(record, Withdrawal) and record.ts is None and not record.arrived:
            new.ts, new.undated = old.latest, old.undated
        if record.retract or record.label is None:
            return new
        if record.change:
            new.change = self._change(record, record.change, history, tagged)
            before = members(old.label) if old and old.auto == new.auto else new.change.base
            new.label = new.change.applied_to(before)
        else:
            new.label = self._model.resolve(as_taken_by(self._model, record.label))
        new.content = updated(held, content)
        new.weight = record.weight or (old.weight if old and content is None else 1)
        if tagged and not held:
            new.content = new.content or awaited_content(tagged, self._model)
            new.meta = (tagged.meta or {}) | (record.meta or {}) or None
        if content and record.ts is None:
            # A replayed dead letter can be older than what was learned first.
            is_first = not history or time < max(
                [history.born, *(x.ts for x in history.labellings if x.undated)]
            )
            new.undated = is_first or bool(old and old.undated and counts_alike(old, new))
        return new

    def _change(
        self, record: Record, change: Change, history: History | None, tagged: Awaiting | None
    ) -> Change:
        """The first change to a record that no person has labelled starts from the model's own answer."""
        if not self._model.settings.multi_label:
            raise needs_multi_label("add_labels and remove_labels change a set of labels")
        standing = [one for one in history.labellings if not one.reverted] if history else []
        bases = [one.change.base for one in standing if one.change and one.auto == record.auto]
        bases += [members(one.label) for one in standing if one.auto]
        if tagged and tagged.served is not None and not standing:
            bases.append(members(self._model.renamed(tagged.served, tagged.renames)))
        return replace(change, base=next(iter(bases), ())).respelled(self._model.resolve)

    def _key(self, record: Record, key: bytes | None, content: Content | None) -> bytes:
        if record.label is None and not record.retract:
            raise InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
        if key is None and record.retract:
            raise InvalidRecord("missing_id", "A retraction needs an id.", "id", "id_field")
        if key is None and record.change:
            raise InvalidRecord("missing_id", "add_labels and remove_labels need an id.", "id", "id_field")
        if key is None and content is None:
            raise InvalidRecord(
                "missing_content", "The record has neither text nor an id.", "text", "text_field"
            )
        return key or self._unnamed + next(self._numbers).to_bytes(3)

    def _take_outranked(
        self, record: Record, key: bytes, history: History, winner: Labelling, new: Labelling
    ) -> None:
        """It joins the history all the same, so that `revert` does not depend on the order of arrival.

        A change that comes late still holds, unless a later one or a whole set overrides it.
        """
        before = winner.label
        if new.change and winner.change:
            self._accept(record, new)
        said = new.label
        with suppress(InvalidRecord):
            if new.label is not None:
                check_allowed(self._model, new.label)
                self._checked_fields(record, new)
            history.add(new, record.ts is not None)
            self._revision.put(key, history)
        if self._is_same_class(before, winner.label):
            self.outcome.tally.duplicates += 1
        else:
            self.outcome.tally.corrected += 1
            self._learned.append(members(winner.label))
        if not self._is_same_class(said, winner.label):
            self.outcome.outranked.append(Outranked(record, new.ts, winner.ts, new.auto and not winner.auto))

    def _is_same_class(self, one: Labels | None, other: Labels | None) -> bool:
        if one is None or other is None:
            return one is other
        return label_key(self._model.resolve(one)) == label_key(self._model.resolve(other))

    def _accept(self, record: Record, new: Labelling) -> None:
        """Gives `new` its classes' own spelling."""
        assert new.label is not None
        fields = self._checked_fields(record, new)
        new.label = self._classes.accepted(new.label)
        new.change = new.change and replace(new.change, add=self._classes.accepted(new.change.add))
        self._classes.add(fields)

    def _checked_fields(self, record: Record, new: Labelling) -> set[str | bytes]:
        held = new.content.checks if new.content else ()
        is_edited = any(given not in (None, own) for given, own in zip(record.checks, held, strict=False))
        if None in record.checks and (new.content is None or is_edited):
            raise InvalidRecord(
                "missing_content",
                "The event leaves out a long column, and the model does not have the row's text as it is "
                "now. Set REPLICA IDENTITY FULL on the table.",
            )
        if new.content is None:
            why = "has no text in this record, the ledger or the awaiting messages"
            raise _unknown_id(record, why, "await_labels")
        bag = new.content.bag
        if new.weight > 1 and bag.counts and new.weight * max(bag.counts.values()) > MAX_COUNT:
            message = f"A count times the record's weight of {new.weight:,} must be at most {MAX_COUNT:,}."
            raise InvalidRecord("invalid_field", message, "counts")
        return self._classes.new_fields(bag)

    def _tagged(self, key: bytes, content: Content | None) -> Awaiting | None:
        """The message that awaits under this id, unless the feedback is about another one."""
        oldest = ledger.oldest_awaited(self._model.settings, self._now)
        message = ledger.decode_awaiting(self._awaiting.get(key, ABSENT), oldest)
        tagged = awaited_content(message, self._model) if message and content else None
        is_other = tagged and content and are_unrelated(tagged.bag, content.bag)
        return None if is_other else message

    def _stop_awaiting(self, key: bytes) -> None:
        if self._awaiting.pop(key, None) is not None:
            self._revision.stop_awaiting(key)

    def _judge(self, key: bytes, new: Labelling, tagged: Awaiting | None) -> None:
        if new.label is not None and tagged and tagged.served is not None:
            served = self._model.renamed(tagged.served, tagged.renames)
            self.outcome.judge(key, served, tagged.status, new.label)
        elif new.label is not None and new.content:
            self.unjudged.append(new.content.bag)
            self._unjudged_labels.append(new.label)
            self._unjudged_keys.append(key)

    def _count_labels(self) -> None:
        self.outcome.look_alikes = self._classes.look_alikes()
        for labels, records in Counter(self._learned).items():
            self.outcome.labels.update(dict.fromkeys(members(labels), records))


def _record_meta(own: Provenance, record: Record) -> Provenance:
    """Those that come with the content are the record's. One that a label by id changes is the label's."""
    given = record.meta or {}
    if record.has_content:
        return own | given
    return {name: value for name, value in own.items() if given.get(name, value) == value}


def _unknown_id(record: Record, why: str, option: str) -> InvalidRecord:
    return InvalidRecord("unknown_id", f"The id {record.id!r} {why}.", "id", option)
