"""Making one generation's ledger entries, and so its counts, agree with another's."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stream_nb.core.errors import StreamNBError, flag
from stream_nb.core.records import label_text
from stream_nb.learning.revision import Reviser, Revision
from stream_nb.lifecycle.reading import Step
from stream_nb.model import counters, ledger
from stream_nb.model.catalogue import COPIER
from stream_nb.model.conversion import Converter, keys_by_kind, lacks_text, needing_text
from stream_nb.model.history import History, counts_alike
from stream_nb.model.ledger import Content, Entry, Labelling
from stream_nb.model.meta import Era
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, TIME_BYTES, Commit, Store

Balance = Callable[[Labelling], int]  # how many times the next record counts

_LEASE = 3600 * 10**6  # microseconds, after which a copier is taken to have been killed


def is_copying(token: bytes, now: int) -> bool:
    return abs(now - int.from_bytes(token[:TIME_BYTES])) < _LEASE


class Copier:
    """Records that the source learned up to version `level` are in the target already.

    It takes the target over from any other copier, and keeps it from expiring records until `release`.
    """

    def __init__(self, source: Store, target: Store) -> None:
        self._store, self.level, self._reviser = target, 0, Reviser(target)
        self.has_evicted = False
        theirs, (own, reading) = read_model(source), self._reviser.committer.read({})
        self._token = {COPIER.key: reading.now.to_bytes(TIME_BYTES) + secrets.token_bytes(8)}
        self._generation = own.head.cursor.generation
        target.put(self._generation, "notes", self._token)
        self._forward, self._back = Converter(theirs.meta.own_era, own), Converter(own.meta.own_era, theirs)
        self._era, self._needing_text, self._inexact = (
            theirs.meta.own_era,
            needing_text(theirs.meta, own.meta),
            0,
        )

    def target(self) -> Model:
        """Raises if another generation has taken the target's role, since that one is not level."""
        model = self._reviser.committer.read({})[0]
        if model.head.cursor.generation != self._generation:
            raise self._taken_over()
        return model

    def release(self) -> None:
        with suppress(StreamNBError):  # it then lapses by itself
            self._store.put(self._generation, "notes", {COPIER.key: ABSENT}, self._token)

    def notices(self) -> list[str]:
        options = " and ".join(map(flag, self._needing_text))
        return [
            f"{self._inexact:,} records have no text, so the change of {options} does not apply to them."
        ] * bool(self._inexact)

    def commit(self, build: Callable[[Model, int], Commit]) -> None:
        committer = self._reviser.committer
        while not committer.apply(self._owned(build(self.target(), committer.now()))):
            pass

    def copy(self, step: Step, balance: Balance | None) -> None:
        """An absent entry has left the source's ledger."""
        theirs: dict[bytes, Entry | None] = dict(step.decoded())
        own = self._reviser.committer.read({"ledger": list(step.entries)})[1].values["ledger"]
        model, copies, keys = self._reviser.committer.model, {}, []
        for (key, stored), held in zip(step.entries.items(), own, strict=True):
            if not (entry := theirs.get(key)):
                keys += [key] * bool(held and not stored)
            elif not held:
                keys.append(key)
                if balance and (learned := History.of(entry, step.model).learned):
                    copies[key] = balance(learned)
            elif ledger.learned_at(stored) > self.level or not _are_plainly_equal(
                entry, step.model, held, model
            ):
                keys.append(key)
        self._inexact += sum(self._reviser.revise(keys, partial(self._change, step.model, theirs, copies)))

    def _change(
        self, source: Model, theirs: dict[bytes, Entry | None], copies: dict[bytes, int], revision: Revision
    ) -> tuple[Commit, int]:
        forgets = source.settings.forget_after or not source.count(counters.EVICTED)
        changes, unconverted = [], list[Labelling]()
        for key in revision.stored:
            old, new = (
                revision.history(key),
                History.of(entry, source) if (entry := theirs.get(key)) else None,
            )
            if old and old.erased:
                continue
            has_left = old and not (new and (new.erased or new.born == old.born))
            if has_left and not forgets:
                revision.evict(key)
                self.has_evicted = True
            old = None if has_left else old
            changes.append((key, old, new))
            for labelling in new.labellings if new else ():
                if labelling.content and (held := old and self._held(labelling.content, old)):
                    labelling.content = held
                elif labelling.content:
                    unconverted.append(labelling)
        contents = [labelling.content for labelling in unconverted if labelling.content]
        for labelling, content in zip(unconverted, self._forward.convert(contents), strict=True):
            labelling.content = content
        for key, old, new in changes:
            if new:
                is_unchanged = old and old.learned and new.learned and counts_alike(old.learned, new.learned)
                new.copies = old.copies if old and is_unchanged else copies.get(key, 1)
            revision.put(key, new)
        inexact = sum(lacks_text(content, self._era) for content in contents) if self._needing_text else 0
        return self._owned(revision.commit()), inexact

    def _held(self, content: Content, old: History) -> Content | None:
        """The target's own form of this content. Without the text, it may be better than a conversion."""
        for held in (labelling.content for labelling in old.labellings):
            is_alike = held and _besides_words(held) == _besides_words(content)
            if held and is_alike and (content.text is not None or self._have_equal_words(held, content)):
                return held
        return None

    def _have_equal_words(self, held: Content, content: Content) -> bool:
        return (
            self._back.convert([held])[0].bag.keys.split() == content.bag.keys.split()
            or self._forward.convert([content])[0].bag.keys.split() == held.bag.keys.split()
        )

    def _owned(self, commit: Commit) -> Commit:
        if not commit.is_empty:
            model, reading = self._reviser.committer.read({"notes": [COPIER.key]})
            if (model.head.cursor.generation, *reading.values["notes"]) != (
                self._generation,
                self._token[COPIER.key],
            ):
                raise self._taken_over()
            commit.assumes["notes"] = self._token
        return commit

    def _taken_over(self) -> StreamNBError:
        return StreamNBError(
            f"Another process has begun to work on {self._store.model!r}, so this one stops."
        )


def _are_plainly_equal(entry: Entry, source: Model, held: bytes, target: Model) -> bool:
    """For an entry whose content has not changed. False may also mean that it takes a closer look."""
    own = ledger.decode_entry(held)
    has_other_content = entry.about and any(one.content for one in entry.about.history)
    return not has_other_content and _besides_the_bag(entry, source) == _besides_the_bag(own, target)


def _besides_the_bag(entry: Entry, model: Model) -> object:
    label = entry.bag and label_text(model.labels[model.columns[entry.class_id]])
    return entry.born, entry.ts, entry.undated, entry.auto, entry.weight, entry.about, label


def _besides_words(content: Content) -> object:
    """All that feature settings do not change."""
    _, given, values = keys_by_kind(content, Era(1, False, None))
    return content.text, content.checks, given, values, content.bag.counts, content.bag.numeric
