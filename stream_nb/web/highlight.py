"""Where in a text an explanation's features stand.

Tokenizers keep no positions, and folding and stemming change a word's spelling. So each word is found as the
shortest stretch of the text that the model's own tokenizer turns into it.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import regex

MOST_CHARACTERS = 10_000
_MOST_TRIED = 2_000_000  # characters given to the tokenizer, each try counting as 40 at least
_LONGEST_WORD = 8  # in pieces
_LONGEST_GAP = 60

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LINK = r"(?:[a-z]{3,5}://|www\.|[a-z0-9.\-]{1,100}\.[a-z]{2,24}/)[[!-~]--[<>\"]]*"
_PIECE = regex.compile(rf"(?i:{_LINK})|[[\p{{L}}\p{{N}}\p{{M}}\p{{Cf}}]--{_UNSPACED}]+|\S", regex.V1)
_CHUNK = regex.compile(r"\S+")
_MARKUP = regex.compile(r"(?is)<(script|style|title)\b.*?(?:</\1>|$)|<[a-z/!][^<>]*>")

Span = tuple[int, int]


def highlights(
    text: str,
    features: Sequence[Mapping[str, Any]],
    tokens: Callable[[str], list[str]],
    *,
    html: bool = False,
    whitespace: bool = False,
) -> list[dict[str, float]]:
    """Stretches in code points, in order and apart, each with the weight of the features that cover it.

    >>> features = [{"feature": "win", "kind": "word", "count": 2, "weight": 3.0}]
    >>> highlights("WIN or win", features, lambda text: text.lower().split())
    [{'start': 0, 'end': 3, 'weight': 1.5}, {'start': 7, 'end': 10, 'weight': 1.5}]
    """
    text = text[:MOST_CHARACTERS]
    weights = {f["feature"]: f["weight"] / f["count"] for f in features if f["kind"] == "word"}
    sizes = {feature.count(" ") + 1 for feature in weights}
    visible = _MARKUP.sub(lambda markup: " " * len(markup[0]), text) if html else text
    pieces = [piece.span() for piece in (_CHUNK if whitespace else _PIECE).finditer(visible)]
    words = [token for token in tokens(text) if " " not in token]
    spans = list(_locate(words, text, pieces, tokens))

    totals = defaultdict[int, float](float)
    for size in sizes:
        for first in range(len(words) - size + 1):
            if weight := weights.get(" ".join(words[first : first + size])):
                for at in {at for span in spans[first : first + size] for at in range(*span)}:
                    totals[at] += weight
    runs = [(weight, list(run)) for weight, run in groupby(range(len(text)), totals.get)]
    return [{"start": run[0], "end": run[-1] + 1, "weight": weight} for weight, run in runs if weight]


def _locate(
    words: list[str], text: str, pieces: list[Span], tokens: Callable[[str], list[str]]
) -> Iterator[Span]:
    """Each word's span, or an empty one where it is not found."""
    tokens = functools.cache(tokens)
    cursor = tried = 0
    for word in words:
        span = 0, 0
        for first, last in _stretches(cursor, len(pieces)) if tried < _MOST_TRIED else ():
            tried += max(pieces[last][1] - pieces[first][0], 40)
            if word in tokens(text[pieces[first][0] : pieces[last][1]]):
                span = pieces[first][0], pieces[last][1]
                # Character pairs overlap, and one piece may hold several words, as "½" does.
                cursor = first + (len(tokens(text[slice(*span)])) == 1)
                break
        yield span


def _stretches(cursor: int, pieces: int) -> Iterator[Span]:
    for last in range(cursor, min(cursor + _LONGEST_GAP, pieces)):
        for first in range(last, max(last - _LONGEST_WORD, cursor - 1), -1):
            yield first, last
