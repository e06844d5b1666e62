"""All that the ledger holds on one id: its labellings, and which of them is in force. Pure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from stream_nb.core.records import Label, Record, label_key, label_text, whole_number
from stream_nb.model.ledger import About, Content, Entry, Labelling
from stream_nb.model.state import Model

KEPT = 8  # labellings besides the one in force, and as many reverted ones
_NEVER = -(2**62)  # as an entry's `ts`: its own fields hold no labelling
_PLAIN = About()


@dataclass(slots=True)
class History:
    """`labellings` runs from the highest rank down. `auto` says which queue the id is in.

    `copies` is how many times balancing lets the one in force count. With 0 it is kept, but not counted.
    """

    born: int
    auto: bool
    labellings: list[Labelling] = field(default_factory=list)
    copies: int = 1
    erased: bool = False

    @staticmethod
    def of(entry: Entry, model: Model) -> "History":
        """Labels are spelled as `model` now has them."""
        about, labellings, content = entry.about or _PLAIN, [], None
        if entry.ts != _NEVER:
            own = Labelling(None, entry.ts, entry.auto, about.meta, entry.weight // (about.copies or 1))
            if entry.bag is not None:
                own.label = model.labels[model.columns[entry.class_id]]
                own.content = content = Content(entry.bag, about.text, about.given)
            labellings.append(own)
        for other in about.history:
            label, content = (
                None if other.label is None else model.resolve(other.label),
                other.content or content,
            )
            labellings.append(replace(other, label=label, content=content if _can_return(other) else None))
        if about.history:
            labellings.sort(key=rank, reverse=True)
            _cut_off(labellings)
        return History(entry.born, entry.auto, labellings, about.copies, about.erased)

    def entry(self, class_id: Callable[[Label], int]) -> Entry:
        """A labelling's content is stored only where it differs from the last one before it."""
        own = self.in_force if self.copies else None
        entry, about, content = Entry(0, self.born, _NEVER, self.auto, None), About(), None
        about.copies, about.erased = self.copies, self.erased
        if own:
            entry.ts, about.meta = own.ts, own.meta
        if own and own.label is not None and (content := own.content):
            entry.class_id, entry.bag, entry.weight = (
                class_id(own.label),
                content.bag,
                own.weight * self.copies,
            )
            about.text, about.given = content.text, content.given
        others = []
        for other in self.labellings:
            if other is not own:
                others.append(replace(other, content=None if other.content == content else other.content))
                content = other.content or content
        about.history = tuple(others)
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

    def add(self, new: Labelling) -> None:
        """Of two with the same label, source and provenance, only the higher stays. A tie goes to `new`."""
        ranked, name = sorted([new, *self.labellings], key=rank, reverse=True), _identity(new)
        repeats = [id(one) for one in ranked if not one.reverted and _identity(one) == name][1:]
        self._keep([one for one in ranked if id(one) not in repeats], self.in_force)

    def revert(self, chosen: Iterable[Labelling], time: int) -> None:
        before = self.in_force
        for one in chosen:
            one.reverted, one.content = time, None
        self._keep(self.labellings, before)

    def has_reverted(self, record: Record, new: Labelling) -> bool:
        """Whether this feedback repeats one that was taken back. With a later time it is new feedback."""
        return new.label is not None and any(
            (_name(one.label), one.auto) == (_name(new.label), new.auto)
            and (record.ts is None or record.ts <= one.ts)
            # Some of the stored provenance may be from an awaiting message that has expired since.
            and (new.meta == one.meta or (record.meta and record.meta.items() <= (one.meta or {}).items()))
            for one in self.labellings
            if one.reverted
        )

    def _keep(self, labellings: list[Labelling], before: Labelling | None) -> None:
        standing = [one for one in labellings if not one.reverted][: 1 + KEPT]
        reverted = sorted((one for one in labellings if one.reverted), key=lambda one: -one.reverted)[:KEPT]
        kept = set(map(id, standing + reverted))
        self.labellings = [one for one in labellings if id(one) in kept]
        now = self.in_force
        self.auto = now.auto if now else self.auto
        if not (now and before and counts_alike(now, before)):
            self.copies = 1
        _cut_off(standing)


def _cut_off(ranked: list[Labelling]) -> None:
    """Nothing before a retraction can return, so the retraction takes its content away too."""
    is_cut_off = False
    for one in ranked:
        is_cut_off |= one.label is None
        one.content = None if is_cut_off else one.content


def rank(labelling: Labelling) -> tuple[bool, int]:
    """A person's feedback beats automatic feedback, and then the later one wins."""
    return not labelling.auto, labelling.ts


def counts_alike(one: Labelling, other: Labelling) -> bool:
    """Whether they add the same to the model."""
    return _counted(one) == _counted(other)


def _counted(labelling: Labelling) -> object:
    label = labelling.label  # as text, since True == 1
    return (
        label is not None and label_text(label),
        labelling.weight,
        labelling.content and labelling.content.bag,
    )


def _can_return(labelling: Labelling) -> bool:
    return labelling.label is not None and not labelling.reverted


def _name(label: Label | None) -> str | None:
    return None if label is None else whole_number(label_key(label))


def _identity(labelling: Labelling) -> object:
    return _name(labelling.label), labelling.auto, frozenset((labelling.meta or {}).items())
