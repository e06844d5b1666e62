"""All that the ledger holds on one id: its labellings, and which of them is in force. Pure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from stream_nb.core.records import (
    BY,
    CONFIRMS,
    Labels,
    LabelSet,
    Provenance,
    Record,
    label_key,
    label_text,
    members,
    whole_number,
)
from stream_nb.model.ledger import NEVER, About, Content, Entry, Labelling
from stream_nb.model.state import Model

KEPT = 8  # labellings besides the one in force, the first among them; and as many reverted ones
_PLAIN = About()


@dataclass(slots=True)
class History:
    """`labellings` runs from the highest rank down. `auto` says which queue the id is in.

    `copies` is how many times balancing lets the one in force count. With 0 it is kept, but not counted.
    `meta` holds the meta fields that came with the record's content, and stay whatever its label.
    """

    born: int
    auto: bool
    labellings: list[Labelling] = field(default_factory=list)
    copies: int = 1
    erased: bool = False
    meta: Provenance = field(default_factory=dict)

    @staticmethod
    def of(entry: Entry, model: Model) -> "History":
        """Labels are spelled as `model` now has them."""
        about, labellings, content = entry.about or _PLAIN, [], None
        renamed = partial(model.renamed, renames=about.renames)
        if entry.ts != NEVER:
            own = Labelling(None, entry.ts, entry.auto, about.meta, entry.weight // (about.copies or 1))
            own.undated, own.repeated = entry.undated, about.repeated
            if entry.bag is not None:
                own.label, own.change = (
                    model.labels_of(entry),
                    about.change and about.change.respelled(renamed),
                )
                own.content = content = Content(entry.bag, about.text, about.given, about.checks)
            labellings.append(own)
        for other in about.history:
            content = other.content or content
            if other.label is None:
                labellings.append(replace(other, content=None))
            else:
                change = other.change and other.change.respelled(renamed)
                labellings.append(replace(other, label=renamed(other.label), content=content, change=change))
        if about.history:
            labellings.sort(key=rank, reverse=True)
            _cut_off(labellings)
        if about.renames < len(model.meta.renames):
            # Removing one of two labels that have since been merged must not remove the other.
            for one, labels in _changed_sets([one for one in labellings if not one.reverted]):
                one.change = one.change if label_key(labels) == label_key(members(one.label)) else None
        meta = about.meta if about.record_meta is None else about.record_meta
        return History(entry.born, entry.auto, labellings, about.copies, about.erased, meta or {})

    def entry(self, ids_of: Callable[[Labels], tuple[int, tuple[int, ...]]], renames: int) -> Entry:
        """A labelling's content is stored only where it differs from the last one before it."""
        own = self.in_force if self.copies else None
        entry, content = Entry(0, self.born, NEVER, self.auto, None), None
        about = About(copies=self.copies, erased=self.erased)
        if own:
            entry.ts, entry.undated, about.meta, about.repeated = own.ts, own.undated, own.meta, own.repeated
        if own and own.label is not None and (content := own.content):
            (entry.class_id, entry.label_ids), entry.bag = ids_of(own.label), content.bag
            about.change = own.change
            entry.weight = own.weight * self.copies
            about.text, about.given, about.checks = content.text, content.given, content.checks
        others = []
        for other in self.labellings:
            if other is not own:
                others.append(replace(other, content=None if other.content == content else other.content))
                content = other.content or content
        about.history, about.renames = tuple(others), renames if others or about.change else 0
        about.record_meta = None if self.meta == (about.meta or {}) else self.meta
        entry.about = None if about == _PLAIN else about
        return entry

    @property
    def in_force(self) -> Labelling | None:
        """A label or a retraction. None if all were reverted, or erased."""
        return next((one for one in self.labellings if not one.reverted), None)

    @property
    def learned(self) -> Labelling | None:
        """The one in force, unless that is a retraction."""
        return one if (one := self.in_force) and one.label is not None else None

    @property
    def content(self) -> Content | None:
        """What a label by id alone is about. It outlasts a `revert` of the only label."""
        return next((one.content for one in (self.in_force, *self.labellings) if one and one.content), None)

    @property
    def meta_in_force(self) -> Provenance:
        """The record's meta fields, and those of its label."""
        return without_giver(self.meta) | (own.meta or {} if (own := self.in_force) else {})

    def add(self, new: Labelling, is_dated: bool) -> None:
        """A tie goes to `new`. One that only repeats what was said at that point is not added.

        Its date is noted, so that the outcome does not depend on the order in which dated feedback arrives.
        """
        before, standing = self.in_force, [one for one in self.labellings if not one.reverted]
        above = sum(rank(one) > rank(new) for one in standing)
        spanning = [one for one in standing if is_dated and one.ts <= new.ts <= one.latest]
        around = (*spanning, *standing[above : above + 1], *standing[max(above - 1, 0) : above])
        if twin := next((one for one in around if _repeats(new, one)), None):
            twin.content = twin.content and updated(twin.content, new.content)
            if not is_dated:
                return
            latest = new.ts if twin.undated else max(twin.latest, new.ts)
            twin.ts, twin.undated = min(twin.ts, new.ts), False
            twin.repeated = latest if latest > twin.ts else None
            if latest > new.ts:
                return
            new = twin
        others = [one for one in self.labellings if one is not new]
        self._keep(sorted([new, *others], key=rank, reverse=True), before)

    def revert(self, chosen: Sequence[Labelling], time: int) -> None:
        before = self.in_force
        for one in chosen:
            one.reverted = time
        # What only a correction has said of the record goes with it.
        staying = [one for one in self.labellings if not one.reverted] + self.labellings[-1:]
        taken_back = _pairs(chosen) - _pairs(staying)
        self.meta = {name: value for name, value in self.meta.items() if (name, value) not in taken_back}
        self._keep(self.labellings, before)

    def has_reverted(self, record: Record, new: Labelling) -> bool:
        """Whether this feedback repeats one that was taken back. With a later time it is new feedback."""
        return new.label is not None and any(
            _said(one) == _said(new)
            and (record.ts is None or record.ts <= one.latest)
            and _say_the_same(one, new)
            # Some of the stored meta fields may be from an awaiting message that has expired since.
            and (new.meta == one.meta or (record.meta and record.meta.items() <= (one.meta or {}).items()))
            for one in self.labellings
            if one.reverted
        )

    def _keep(self, labellings: list[Labelling], before: Labelling | None) -> None:
        standing = [one for one in labellings if not one.reverted]
        for one, labels in _changed_sets(standing):  # so each holds whichever others come late, or go
            one.label = labels
        if standing[KEPT:-1]:
            standing[KEPT - 1].change = None  # it now stands for those that go
        del standing[KEPT:-1]
        reverted = sorted((one for one in labellings if one.reverted), key=lambda one: -one.reverted)[:KEPT]
        kept = set(map(id, standing + reverted))
        self.labellings = [one for one in labellings if id(one) in kept]
        now = self.in_force
        self.auto = now.auto if now else self.auto
        if not (now and before and counts_alike(now, before)):
            self.copies = 1
        _cut_off(self.labellings)


def without_giver(meta: Provenance | None) -> Provenance:
    return {name: value for name, value in (meta or {}).items() if name not in (BY, CONFIRMS)}


def _changed_sets(standing: list[Labelling]) -> Iterator[tuple[Labelling, LabelSet]]:
    """Each change from the lowest rank up, with what it makes of the set below it."""
    below = None
    for one in reversed(standing):
        if one.change and one.label is not None:
            before = members(below.label) if below and below.auto == one.auto else one.change.base
            yield one, one.change.applied_to(before)
        below = one


def _cut_off(ranked: list[Labelling]) -> None:
    """Nothing before a retraction can return, so the retraction takes its content away too."""
    is_cut_off = next((one.label is None for one in ranked if not one.reverted), False)
    for one in ranked:
        is_cut_off |= one.label is None
        one.content = None if is_cut_off else one.content


def updated(held: Content | None, given: Content | None) -> Content | None:
    """What is given replaces what the ledger holds. Where they count alike, it only adds to that."""
    if not (given and held and given.bag.is_like(held.bag)):
        return given or held
    return Content(
        held.bag, held.text if given.text is None else given.text, given.given, given.checks or held.checks
    )


def rank(labelling: Labelling) -> tuple[bool, bool, int]:
    """A person's feedback beats automatic feedback, and then the later one wins."""
    return not labelling.auto, not labelling.undated, labelling.latest


def counts_alike(one: Labelling, other: Labelling) -> bool:
    """Whether they add the same to the model."""
    return _counted(one) == _counted(other)


def _counted(labelling: Labelling) -> object:
    label = labelling.label  # as text, since True == 1
    return (
        label is not None and list(map(label_text, members(label))),
        labelling.weight,
        labelling.content and labelling.content.bag,
    )


def _repeats(new: Labelling, old: Labelling) -> bool:
    is_same = (_said(new), new.weight) == (_said(old), old.weight)
    return is_same and _say_the_same(old, new) and _pairs([new]) <= _pairs([old])


def _say_the_same(old: Labelling, new: Labelling) -> bool:
    """As far as that is still known."""
    return not (old.content and new.content) or old.content.bag.is_like(new.content.bag)


def _pairs(labellings: Iterable[Labelling]) -> set[tuple[str, str]]:
    return {pair for one in labellings for pair in (one.meta or {}).items()}


def _said(labelling: Labelling) -> object:
    change = labelling.change
    said = (change.add, change.remove) if change else (labelling.label,)
    return labelling.auto, [
        one is not None and {whole_number(label_key(x)) for x in members(one)} for one in said
    ]
