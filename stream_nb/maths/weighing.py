"""How much each part of a message counts, from 0 to 1.

A part's weight is the product of four things: what its kind is worth, whether other messages have had the
very same part, how much it is like the learned records, and how much has been said before it. The last three
need no rule for any language. A legal notice comes late, and no one class has had most of its words.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Totals
from stream_nb.text.bags import Bags
from stream_nb.text.parts import Kind, Parts

LEAST = 1e-6  # a weight is never zero, so that a message has the same features whatever the weights are
# A piece has as many keys as a typical record, within these bounds. People come to the point within 60 words.
_NARROWEST, _WIDEST = 12, 60
_LONG = 3  # pieces; a longer part is cut up
_GREETING, _SENTENCE = 2, 15  # words
_OTHER_WORDS = 4  # that the messages which had a part must have had besides, or they are copies of each other
_ONE_CLASS = 0.7  # the share of those messages from which they are taken to be of one class


class Worth(msgspec.Struct, frozen=True):
    """What tuning can choose. The defaults hold where too few held-out records have such a part."""

    quote: float = 0.1
    signature: float = 0.1
    subject: float = 0.5
    headers: float = 0.4
    shared: float = 0.01
    focus: float = 1.0  # at 0, a part counts in full whatever its words are
    fading: float = 1.5  # at 0, late parts count as much as early ones


class Own(NamedTuple):
    """For learned records, whose own counts must be left out: each one's class and weight."""

    classes: Integers
    weights: Integers


class Pieces(NamedTuple):
    """The parts of some bags in order, with long ones cut up. Each array has an entry for each."""

    bags: Integers
    kinds: Integers
    sizes: Integers
    sharing: Floats  # 1 for boilerplate and 0 for the message's own words
    likeness: Floats  # to a learned record
    lengths: Floats  # in typical records

    @staticmethod
    def joined(some: Iterable["Pieces"], first_bags: Iterable[int]) -> "Pieces":
        moved = [one._replace(bags=one.bags + first) for one, first in zip(some, first_bags, strict=True)]
        return Pieces(*map(np.concatenate, zip(*moved, strict=True)))

    def weights(self, worth: Worth) -> Floats:
        """The best piece of each message's text has 1, so a message of one piece stays as it is."""
        of_kinds = _of_kinds(worth)[self.kinds]
        is_text, is_own = self.kinds < Kind.HEADERS, (self.kinds == Kind.TEXT) & (self.sharing < 1)
        likeness = self.likeness**worth.focus
        # No piece gains by being more like the learned records than the message's own words are.
        likeness = np.minimum(likeness / self._best(likeness * is_own), 1)
        weights = of_kinds * worth.shared**self.sharing * likeness
        said = _before(weights * self.lengths * (self.kinds == Kind.TEXT), self.bags)
        weights /= (1 + 2 * said) ** worth.fading
        return np.maximum(np.where(is_text, weights / self._best(weights * is_text), of_kinds), LEAST)

    def opening(self, worth: Worth) -> tuple[Floats, Flags]:
        """Weights under which only the start of each message counts, and which messages go on after it."""
        weights = _of_kinds(worth)[self.kinds] * worth.shared**self.sharing
        is_rest = (_before(weights * self.lengths * (self.kinds == Kind.TEXT), self.bags) >= 0.5) & (
            self.kinds < Kind.SUBJECT
        )
        goes_on = np.bincount(self.bags, is_rest & (self.kinds == Kind.TEXT)) > 0
        return np.where(is_rest, LEAST, weights), goes_on

    def _best(self, values: Floats) -> Floats:
        """For each piece, the highest in its bag."""
        highest = np.maximum.reduceat(values, np.flatnonzero(np.diff(self.bags, prepend=-1)))
        return np.maximum(highest, 1e-100)[self.bags]


def _of_kinds(worth: Worth) -> Floats:
    return np.array([1, worth.quote, worth.signature, worth.subject, worth.headers, 1])


def _typical_length(totals: Totals) -> float:
    return float(np.clip(totals.occurrences.sum() / max(totals.documents.sum(), 1), 1, _WIDEST))


def longest_whole(totals: Totals) -> float:
    """How many keys a part may have and stay in one piece."""
    return _LONG * max(_typical_length(totals), _NARROWEST)


def needs_weighing(bags: Bags, totals: Totals) -> bool:
    return bags.have_parts or np.diff(bags.matrix.offsets).max(initial=0) > longest_whole(totals)


def judged(
    bags: Bags,
    totals: Totals,
    words: Iterable[Floats],
    of_parts: tuple[Floats, Floats],
    own: Own | None = None,
) -> Pieces:
    """`words` yields the documents of the bags' keys, some rows at a time, each of shape (rows, classes).

    `of_parts` holds the occurrences and documents of `bags.parts.row_keys`.
    """
    parts, width = bags.parts, longest_whole(totals) / _LONG
    is_long = (parts.sizes > _LONG * width) & (parts.kinds < Kind.HEADERS)
    counts = np.where(is_long, parts.sizes // width, 1).astype(np.int64)
    part = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(part)) - np.repeat(counts.cumsum() - counts, counts)
    sizes = (parts.sizes[part] + counts[part] - 1 - number) // counts[part]
    owners, kinds = parts.bags[part], parts.kinds[part]

    likeness = _likeness(sizes, *_votes(bags, sizes, owners, totals, words, own), totals)
    likeness *= np.sqrt(width / np.maximum(sizes, width))
    sharing = _sharing(bags, *of_parts, own)[part]
    return Pieces(owners, kinds, sizes, sharing, likeness, sizes / _typical_length(totals))


def _likeness(sizes: Integers, covers: Floats, lead: Floats, totals: Totals) -> Floats:
    """High for a whole sentence whose words one class has had, and has had more often than the others.

    A learned record, left out, would have the `usual` cover. The higher that is, the more it tells when a
    piece falls short of it. A small model, or one of headlines, knows too few words to judge by.
    """
    usual = max(1 - totals.distinct.sum() / max(totals.presences.sum(), 1), 0.05)
    of_classes = np.maximum(1 - totals.distinct / np.maximum(totals.presences, 1), 0.8 * usual)
    cover = ((covers / of_classes).max(axis=1) + 0.6) / (sizes + 2)  # a few words are taken to fall short
    wholeness = np.minimum(np.maximum(sizes, 1) / min(_typical_length(totals), _SENTENCE), 1)
    clearness = (lead + 1e-3) / (sizes + 8)
    likeness: Floats = np.minimum(cover / 0.9, 1) ** (12 * usual**2) * np.sqrt(clearness * wholeness)
    return likeness


def _before(amounts: Floats, owners: Integers) -> Floats:
    """For each entry, the sum of the earlier ones with the same owner. The owners run from 0 up."""
    sums = amounts.cumsum() - amounts
    earlier: Floats = sums - sums[np.flatnonzero(np.diff(owners, prepend=-1))][owners]
    return earlier


def _votes(
    bags: Bags, sizes: Integers, owners: Integers, totals: Totals, words: Iterable[Floats], own: Own | None
) -> tuple[Floats, Floats]:
    """For each piece, how many of its words each class has had, and the best class's lead in votes.

    A word that a class has had in n records counts n / (n + 1) for it. And it has up to one vote, which it
    splits by how common it is in each class.
    """
    matrix, classes = bags.matrix, len(totals.documents)
    by_piece = sparse.csr_array(
        (np.ones(len(matrix.columns)), matrix.columns.copy(), np.append(0, sizes.cumsum())),
        (len(sizes), len(matrix.keys)),
    )
    by_piece.sum_duplicates()
    usual = max(totals.presences.mean(), 1)
    rates = usual / (0.9 * totals.presences + 0.1 * usual)  # a tiny class must not own every word that it has
    (covers, votes), start = np.zeros((2, len(sizes), classes)), 0
    for documents in words:
        some = by_piece[:, start : start + len(documents)] if len(documents) < len(matrix.keys) else by_piece
        start, piece = start + len(documents), np.repeat(np.arange(len(sizes)), np.diff(some.indptr))
        rated = documents * rates
        whole = rated.sum(axis=1)[some.indices]
        if own:
            column = own.classes[owners[piece]]
            had = documents[some.indices, column]
            left = np.maximum(had - own.weights[owners[piece]], 0)
            whole -= (taken := (had - left) * rates[column])
        shares = np.sqrt(some.data) / (whole + 0.5)
        votes += sparse.csr_array((shares, some.indices, some.indptr), some.shape) @ rated
        covers += some @ (documents / (documents + 1))
        if own:
            places = np.arange(len(sizes)), own.classes[owners]
            votes[places] -= np.bincount(piece, shares * taken, len(sizes))
            covers[places] -= np.bincount(
                piece, some.data * (had / (had + 1) - left / (left + 1)), len(sizes)
            )
    return covers, np.maximum(votes.max(axis=1) - votes.mean(axis=1), 0)


def _sharing(bags: Bags, occurrences: Floats, documents: Floats, own: Own | None) -> Floats:
    """For each part, how sure it is to be boilerplate: other messages had it, and said something else too.

    But many people open with the same question, above different signatures. So a part that nothing of the
    message's own comes before, and that messages of one class had, is only half boilerplate.
    """
    parts = bags.parts
    sharing, named = np.zeros(len(parts.rows)), np.flatnonzero(parts.rows >= 0)
    rows, owners = parts.rows[named], parts.bags[named]
    words, messages = occurrences.sum(axis=1)[rows], documents[rows]
    if own:
        places = np.arange(len(named)), own.classes[owners]
        taken = np.minimum(own.weights[owners], messages[places])
        messages[places] -= taken
        words = words - taken * parts.written_words()[owners]
    seen = messages.sum(axis=1)
    sharing[named] = (seen > 0) & (words >= seen * (_words_as_common(parts, named, messages) + _OTHER_WORDS))
    may_be_own: Flags = sharing == 0
    may_be_own[named] |= messages.max(axis=1, initial=0) >= _ONE_CLASS * seen
    says_something = may_be_own & (parts.sizes > _GREETING) & (parts.kinds == Kind.TEXT)
    opens = says_something & (_before(says_something.astype(float), parts.bags) == 0)
    return np.where(opens, sharing / 2, sharing)


def _words_as_common(parts: Parts, named: Integers, messages: Floats) -> Floats:
    """For each `named` part, about the words that its message has in common with the `messages` that had it.

    Those are its parts that were seen at least half as often, and mostly in the same class. Words that have
    no row, in the middle of a long message, go with its least seen part.
    """
    owners, sizes, seen = parts.bags[named], parts.sizes[named].astype(float), messages.sum(axis=1)
    rarest = np.lexsort([seen, owners])[np.flatnonzero(np.diff(owners, prepend=-1))]
    sizes[rarest] += (parts.written_words() - np.bincount(owners, sizes, parts.bags[-1] + 1))[owners[rarest]]
    groups = np.unique(owners * messages.shape[1] + messages.argmax(axis=1), return_inverse=True)[1]
    order = np.argsort(levels := groups + 1 / (seen + 2))  # within a group, the most seen first
    sums, ends = np.append(0, sizes[order].cumsum()), groups + 1 / (seen / 2 + 2)
    found: Floats = sums[levels[order].searchsorted(ends, "right")] - sums[levels[order].searchsorted(groups)]
    return found
