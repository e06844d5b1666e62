"""Joins words that were typed with gaps between their letters, in tokenizer version 2."""

import re
from collections.abc import Callable
from functools import cache
from itertools import groupby, pairwise
from operator import itemgetter

from stream_nb.text.v2 import characters
from stream_nb.text.v2.characters import FLAG_HALF, INSIDE, LETTER, SYMBOL, UNSPACED, stand_ins
from stream_nb.text.v2.folding import fold_characters, in_one_script

WIDEST_GAP = 3  # characters, as in "b - o - n - u - s"
# A run of this many letters is likely a sentence that lost its word breaks. Any stretch of it may be a word,
# so each one of a common length is a token. The model knows the real words and ignores the others.
SENTENCE = 16
_WORD_LENGTHS = range(4, 9)
_LONGEST_WORD = 40
_MOST_SEARCHED = 200  # letters of one run, which is more than a text message holds

_IS_LETTER, _IS_INSIDE = re.compile(f"[{LETTER}]").match, re.compile(f"[{INSIDE}]").match
# Stand-ins made coarser still: "a" for a letter, "0" for the rest of a word, and " " for all else.
_COARSE = bytes(ord("a" if _IS_LETTER(c) else "0" if _IS_INSIDE(c) else " ") for c in map(chr, range(256)))
# Three or more lone letters. It begins with fixed text, which `re` finds quickly.
_CHAIN = re.compile(rb" a  {0,%d}a(?: {1,%d}a)+(?= )" % (WIDEST_GAP - 1, WIDEST_GAP))
_TOKEN_IN_GAP = re.compile(f"[${SYMBOL}{UNSPACED}{FLAG_HALF}]")
_HOST_BEFORE, _HOST_AFTER = re.compile(rf"(?<=[/@])|(?<=[{INSIDE}]\.)"), re.compile(rf"\.[{INSIDE}]")

_GAP = f"[^{INSIDE}${SYMBOL}{UNSPACED}{FLAG_HALF}]"
_SPLIT_RUN = re.compile(
    f"{UNSPACED}(?!{UNSPACED})(?<!{UNSPACED}.)(?:{_GAP}{{1,{WIDEST_GAP}}}{UNSPACED}(?!{UNSPACED}))+"
)
_FLAG_HALVES = re.compile(f"{FLAG_HALF}+")
_FLAG_A = 0x1F1E6


def joined(text: str) -> tuple[str, str]:
    """Folded text with its spaced-out words joined, and its stand-ins.

    >>> joined("b o n u s  t o  v.e.r.i.f.y, 加 微 信")[0]
    'bonus  to  verify, 加微信'
    """
    shape = stand_ins(text)
    for step in (_flag_letters, with_letters_joined, _with_runs_joined):
        if (changed := step(text, shape)) is not text:
            text, shape = changed, stand_ins(changed)
    return text, shape


def with_letters_joined(text: str, shape: str) -> str:
    coarse = f" {shape} ".encode("latin-1").translate(_COARSE)
    if not (first := _CHAIN.search(coarse)):
        return text
    parts, done = list[str](), 0
    for chain in _CHAIN.finditer(coarse, first.start()):
        letters = [at for at in range(chain.start(), chain.end() - 1) if coarse[at + 1] == ord("a")]
        if letters[0] > 1 and text[letters[0] - 1] in "'’" and _IS_INSIDE(shape[letters[0] - 2]):
            del letters[0]  # the s of "it's"
        for word in _words(letters, text, shape):
            start, end = word[0], word[-1] + 1
            if not (
                text[start + 1] == "." and _HOST_BEFORE.match(shape, start) and _HOST_AFTER.match(shape, end)
            ):
                parts += text[done:start], _spelled("".join([text[at] for at in word]))
                done = end
    return "".join([*parts, text[done:]])


def _words(letters: list[int], text: str, shape: str) -> list[list[int]]:
    """The positions of each word's letters, from those of a chain of lone letters.

    Gaps inside a word are narrower than those between words, so the narrowest are closed first. A width
    counts once it joins three letters. It then joins pairs too.
    """
    widths = [
        None if _TOKEN_IN_GAP.search(shape, left, right) else (min(text[left:right]) <= " ", right - left)
        for left, right in pairwise(letters)
    ]
    words = []
    for width in sorted({width for width in widths if width}):
        runs = [list(run) for found, run in groupby(range(len(widths)), widths.__getitem__) if found == width]
        if any(len(run) > 1 for run in runs):
            for run in runs:
                words.append(letters[run[0] : run[-1] + 2])
                for gap in range(max(run[0] - 1, 0), min(run[-1] + 2, len(widths))):
                    widths[gap] = None  # these letters are taken
    return sorted(words)


def _spelled(word: str) -> str:
    if not word.isascii():
        word = fold_characters(in_one_script(word))
    if len(word) < SENTENCE:
        return word
    searched = word[:_MOST_SEARCHED]
    whole = [word] if len(word) <= _LONGEST_WORD else []
    return " ".join([*whole, *dict.fromkeys(_stretches(len(searched))(searched))])


@cache
def _stretches(letters: int) -> Callable[[str], tuple[str, ...]]:
    """Cuts them all in one call: a text of nothing but such runs has millions."""
    spans = ((start, start + length) for start in range(letters) for length in _WORD_LENGTHS)
    return itemgetter(*(slice(start, end) for start, end in spans if end <= letters))


def _with_runs_joined(text: str, shape: str) -> str:
    def without_gaps(run: str) -> str:
        return "".join(char for char, kind in zip(run, stand_ins(run), strict=True) if kind == UNSPACED)

    return characters.replaced(_SPLIT_RUN, without_gaps, text, shape) if UNSPACED in shape else text


def _flag_letters(text: str, shape: str) -> str:
    """The halves of flags show as boxed letters where they make no flag, and are used to spell words."""

    def as_letters(halves: str) -> str:
        if all(halves[at : at + 2] in characters.tables().flags for at in range(0, len(halves), 2)):
            return halves
        return "".join(chr(ord(half) - _FLAG_A + ord("a")) for half in halves)

    return characters.replaced(_FLAG_HALVES, as_letters, text, shape) if FLAG_HALF in shape else text
