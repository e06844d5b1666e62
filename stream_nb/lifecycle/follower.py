"""Bringing another generation level with the current one: its records, positions, classes and settings."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Self

from stream_nb.core.errors import StreamNBError, flag
from stream_nb.core.progress import Advance, unwatched
from stream_nb.core.records import label_text, members
from stream_nb.core.settings import FEATURE_OPTIONS, Choices
from stream_nb.learning.revision import Reviser, Revision
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.merge import move_rows, renamed
from stream_nb.lifecycle.reading import Step
from stream_nb.lifecycle.selection import Selection
from stream_nb.model import counters, ledger
from stream_nb.model.catalogue import COPIER, LEVEL_WITH, TABLES
from stream_nb.model.conversion import Converter, keys_by_kind, lacks_text, needing_text
from stream_nb.model.history import History, counts_alike
from stream_nb.model.ledger import Content, Entry, Labelling
from stream_nb.model.meta import Era, Meta
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, QUEUES, TIME_BYTES, Commit, Entries, Store, Table

Balance = Callable[[Labelling], int]  # how many times the next record counts

_LEASE = 3600 * 10**6  # microseconds, after which a copier is taken to have been killed
_VERBATIM = [name for name, table in TABLES.items() if table.switch == "verbatim"]
_VERBATIM_STEP = 200  # entries; a page of a queue has up to 250 ids
_COPIED_TOTALS = (*map(counters.slots_of, QUEUES), *map(counters.expired_of, QUEUES), counters.VACATED)
_ATTEMPTS = 3
_SIZES_DIFFER = (
    "The classes' sizes differ between the two models. Some records left the ledger before they were "
    "copied, so any late correction to those has not come along."
)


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
        self._era, self._needing_text = theirs.meta.own_era, needing_text(theirs.meta, own.meta)
        self._inexact = 0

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
            is_own = reading.values["notes"] == [self._token[COPIER.key]]
            if not is_own or model.head.cursor.generation != self._generation:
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
    label = entry.bag and list(map(label_text, members(model.labels_of(entry))))
    return entry.born, entry.ts, entry.undated, entry.auto, entry.weight, entry.about, label


def _besides_words(content: Content) -> object:
    """All that feature settings do not change."""
    _, given, values = keys_by_kind(content, Era(1, False, None))
    return content.text, content.checks, given, values, content.bag.counts, content.bag.numeric


def is_behind(store: Store) -> bool:
    """Whether this is a generation that lacks changes to the current one's ledger."""
    if store.role == "current" or not (cursor := LEVEL_WITH.read(store)):
        return False
    live = store.in_role("current")
    while (followed := live.follow(cursor)) and not followed[1].get("ledger"):
        cursor, _, head = followed
        if head:
            return False
    return True


def point_at_copy(store: Store) -> None:
    """For a generation that was copied with the current one, which then has another name and stamp."""
    now = read_model(store.in_role("current")).head.cursor
    LEVEL_WITH.change(
        store,
        lambda was: was and (now if was.version == now.version else was._replace(generation=now.generation)),
    )


class _LogTooShort(Exception):
    """Compare everything again: the change log no longer reaches back to the last version that was read."""


class Follower:
    """Where two work on one `target`, the later one goes on and the earlier one raises."""

    def __init__(self, source: Store, target: Store, partial: bool, balance: Balance | None = None) -> None:
        self._source, self._target, self._partial = source, target, partial
        self._model = read_model(source)
        self._generation = self._model.head.cursor.generation
        self._copier = Copier(source, target)
        cursor = LEVEL_WITH.read(target)
        self._cursor = cursor if cursor and cursor.generation == self._generation else None
        self._adopted: Meta | None = None
        self._copier.level = self._cursor.version if self._cursor else 0
        self._balance, self._is_new = balance, self.target.version == 0
        self._sizes_differ = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._copier.release()

    @property
    def target(self) -> Model:
        return self._copier.target()

    @property
    def notices(self) -> list[str]:
        return self._copier.notices() + [_SIZES_DIFFER] * self._sizes_differ

    def lost_classes(self) -> str:
        """The names of those that only the source has, since all their records have left its ledger."""
        target = self.target
        lost = [label for label in self._model.labels if not target.has_class(label)]
        return ", ".join(map(repr, lost[:30])) + f" and {len(lost) - 30:,} more" * (len(lost) > 30)

    def catch_up(self, advance: Advance = unwatched) -> Model:
        """Returns the source at the version that the target now equals."""
        for _ in range(_ATTEMPTS + 1):
            try:
                if self._cursor is None:
                    self._compare_all(advance)
                self._follow()
                return self._note_level()
            except _LogTooShort:
                self._cursor = None
        raise StreamNBError(
            f"Model {self._source.model!r} changes faster than it can be copied. Pause a learner."
        )

    def _compare_all(self, advance: Advance) -> None:
        self._see(reading.latest(self._source, self._model))
        self._check_nothing_is_missed()
        self._cursor = self._model.head.cursor
        had_entries, self._is_new = not self._is_new, False
        for step in reading.steps(self._source, Selection()):
            self._see(step.model)
            self._copier.copy(step, self._balance)
            advance(len(step.entries))
            self._follow()
        for table in _VERBATIM:
            for entries in self._source.scan(table, _VERBATIM_STEP):
                self._write(table, entries)
                self._follow()
        for table in ("ledger", *_VERBATIM) if had_entries else ():
            for own in self._target.scan(table, reading.STEP if table == "ledger" else _VERBATIM_STEP):
                model, theirs = reading.read_entries(self._source, self._model, list(own), table)
                self._take(model, table, {key: ABSENT for key, value in theirs.items() if not value})
                self._follow()

    def _follow(self) -> None:
        """Goes through the change log, up to a version that it then leaves in `_model`."""
        head = None
        while head is None:
            assert self._cursor is not None
            if (followed := self._source.follow(self._cursor)) is None:
                raise _LogTooShort
            cursor, changed, head = followed
            model = self._model.at(head) if head else reading.latest(self._source, self._model)
            self._see(model)
            for table in ("ledger", *_VERBATIM):
                self._take(model, table, changed.get(table, {}))
            self._cursor = cursor

    def _take(self, model: Model, table: Table, entries: Entries) -> None:
        if table != "ledger":
            self._write(table, entries)
        elif entries:
            self._see(model)
            self._copier.copy(Step(model, entries), None)

    def _write(self, table: Table, entries: Entries) -> None:
        pairs = iter(entries.items())
        while some := dict(islice(pairs, _VERBATIM_STEP)):
            own = self._target.read({table: list(some)}, self.target.head.cursor).values[table]
            changes = {
                key: value for (key, value), old in zip(some.items(), own, strict=True) if value != old
            }
            self._copier.commit(lambda model, now: model.commit(now, writes={table: changes}))  # noqa: B023

    def _see(self, model: Model) -> None:
        if model.head.cursor.generation != self._generation:
            raise StreamNBError(f"Model {model.name!r} was replaced by another process meanwhile. Try again.")
        self._model = model
        if model.meta is not self._adopted:
            self._adopt_settings()
            self._adopted = model.meta

    def _adopt_settings(self) -> None:
        """All but the features. A merge is repeated, since it changes no ledger entry."""
        source = self._model
        for old, new in source.meta.renames[len(self.target.meta.renames) :]:
            self._change_meta(partial(renamed, old=old, new=new))
        move_rows(self._target)
        theirs = Choices.all_of(source.settings).without(FEATURE_OPTIONS)
        self._change_meta(
            lambda meta: meta.but(
                settings=theirs.over(meta.settings),
                aliases=source.meta.aliases,
                renames=source.meta.renames,
                queued_by_date=source.meta.queued_by_date,
                eras=max(meta.eras, source.meta.eras, key=len),
                first_format=source.meta.first_format,
                fields=source.meta.fields,
            )
        )

    def _change_meta(self, change: Callable[[Meta], Meta]) -> None:
        self._copier.commit(lambda model, now: model.commit(now, change(model.meta)))

    def _check_nothing_is_missed(self) -> None:
        """Records leave a queue in order, so any beyond those that the target has seen came and went."""
        source, target = self._model, self.target
        unseen = sum(
            max(0, source.count(counters.expired_of(q)) - target.count(counters.slots_of(q))) for q in QUEUES
        )
        if (missed := min(unseen, source.count(counters.EVICTED))) and not self._partial:
            raise StreamNBError(
                f"{missed:,} records of model {source.name!r} have left its ledger, so "
                f"{self._target.model!r} cannot learn them. Add --partial to go on without them."
            )

    def _note_level(self) -> Model:
        self._check_nothing_is_missed()
        source = self._model

        def level(model: Model, now: int) -> Commit:
            totals = {name: source.count(name) - model.count(name) for name in _COPIED_TOTALS}
            # An erase may have reached the target first.
            totals[counters.ERASED] = max(0, source.count(counters.ERASED) - model.count(counters.ERASED))
            notes = {LEVEL_WITH.key: LEVEL_WITH.encode(source.head.cursor)}
            return model.commit(
                now, counters={name: n for name, n in totals.items() if n}, writes={"notes": notes}
            )

        self._copier.commit(level)
        sizes = [dict(zip(one.labels, one.documents.tolist(), strict=True)) for one in (source, self.target)]
        self._sizes_differ = self._copier.has_evicted and sizes[0] != sizes[1]
        return source
