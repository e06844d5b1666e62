"""Where in a text an explanation's features stand, and which stretches of it were set aside.

Tokenizers keep no positions, and folding and stemming change a word's spelling. So each word is found as the
shortest stretch of the text that the model's own tokenizer turns into it.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

import regex

from stream_nb.text.featurizer import Featurizer
from stream_nb.text.v2.html import passages
from stream_nb.text.v2.spaced_out import SENTENCE, WIDEST_GAP
from stream_nb.text.v3.disguises import plainly

MOST_CHARACTERS = 10_000
_MOST_TRIED = 2_000_000  # characters given to the tokenizer, each try counting as 40 at least
_LONGEST_WORD = 8  # in pieces
_LONGEST_GAP = 60
_SET_ASIDE = 0.15  # a part with less weight than this
_LONGEST_ENDING = 8  # letters that a stemmer may have taken off

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LINK = rf"(?:[a-z]{{3,5}}://|www\.|[a-z0-9.\-]{{1,100}}\.[a-z]{{2,24}}/)[[!-~\p{{L}}]--[<>\"]--{_UNSPACED}]*"
_PIECE = regex.compile(rf"(?i:{_LINK})|[[\p{{L}}\p{{N}}\p{{M}}\p{{Cf}}]--{_UNSPACED}]+|\S", regex.V1)
_LETTER = regex.compile(rf"[[\p{{Alphabetic}}\p{{Regional_Indicator}}]--{_UNSPACED}]", regex.V1)
_CHUNK = regex.compile(r"\S+")
_MARKUP = regex.compile(r"(?is)<(script|style|title)\b.*?(?:</\1>|$)|<[a-z/!][^<>]*>")

Span = tuple[int, int]
Words = Callable[[str], list[str]]


def marked(
    text: str, explanation: Mapping[str, Any], featurizer: Featurizer, named: bool = False
) -> dict[str, Any]:
    """The keys that `highlight` adds to a prediction. Stretches are in code points, in order and apart.

    Each of the `highlights` has the weight of the features that cover it. With `named`, it also lists those
    features, with their weights as the explanation has them. For a mail, they are stretches of `shown`.

    >>> from stream_nb.core.settings import Settings
    >>> features = [{"feature": "win", "kind": "word", "count": 2, "weight": 3.0}]
    >>> marked("WIN or win", {"features": features}, Featurizer(Settings()))
    {'highlights': [{'start': 0, 'end': 3, 'weight': 1.5}, {'start': 7, 'end': 10, 'weight': 1.5}]}
    """
    mail = featurizer.decoded(text)
    text = (text if mail is None else mail)[:MOST_CHARACTERS]
    words, spans = _words_and_spans(text, featurizer, featurizer.settings.html and mail is None)
    aside = _set_aside(explanation.get("parts", ()), words, spans, text, featurizer.settings.ngrams)
    spans = [(0, 0) if any(one["start"] <= span[0] < one["end"] for one in aside) else span for span in spans]
    found = {"highlights": _highlights(len(text), _features(explanation), words, spans, named)}
    return found | {name: value for name, value in (("set_aside", aside), ("shown", mail)) if value}


def _features(explanation: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    """With several chosen labels, a word counts for the one that it speaks for most."""
    every = (
        one for own in (explanation.get("labels") or {"": explanation}).values() for one in own["features"]
    )
    return sorted(every, key=lambda one: one["weight"])


def _set_aside(
    parts: Sequence[Mapping[str, Any]], words: list[str], spans: list[Span], text: str, ngrams: int
) -> list[dict[str, Any]]:
    """Each part is found by the words that it begins with. Neighbours of one kind make one stretch."""
    starts, cursor = list[tuple[int, Mapping[str, Any]]](), 0
    for part in parts:
        size = -(-part["tokens"] // ngrams)
        opening = part["begins"].split()[:size]
        places = (at for at in range(cursor, len(words)) if words[at : at + len(opening)] == opening)
        if part["kind"] != "headers" and (at := next(places, None)) is not None and spans[at][1]:
            line = text.rfind("\n", 0, spans[at][0]) + 1  # take in the marks before it, such as "> "
            starts.append((spans[at][0] if any(map(str.isalnum, text[line : spans[at][0]])) else line, part))
            cursor = at + size
    found: list[dict[str, Any]] = []
    for (start, part), (end, _) in pairwise([*starts, (len(text), {})]):
        if part["weight"] >= _SET_ASIDE or part["kind"] == "subject" or start >= end:
            continue
        if found and (found[-1]["end"], found[-1]["kind"]) == (start, part["kind"]):
            found[-1]["end"] = end
        else:
            found.append({"start": start, "end": end, "kind": part["kind"]})
    return found


def _highlights(
    length: int, features: Sequence[Mapping[str, Any]], words: list[str], spans: list[Span], named: bool
) -> list[dict[str, Any]]:
    by_name = {f["feature"]: f for f in features if f["kind"] == "word"}
    sizes = {name.count(" ") + 1 for name in by_name}
    covering = defaultdict[int, list[str]](list)
    for size in sizes:
        for first in range(len(words) - size + 1):
            if (name := " ".join(words[first : first + size])) in by_name:
                for at in {at for span in spans[first : first + size] for at in range(*span)}:
                    covering[at].append(name)

    def mark(at: int) -> dict[str, Any]:
        names = covering.get(at, [])
        weight = sum(by_name[name]["weight"] / by_name[name]["count"] for name in names)
        listed = [{"feature": name, "weight": by_name[name]["weight"]} for name in dict.fromkeys(names)]
        return {"weight": weight, "features": listed} if named else {"weight": weight}

    runs = [(one, list(run)) for one, run in groupby(range(length), mark)]
    return [{"start": run[0], "end": run[-1] + 1, **one} for one, run in runs if one["weight"]]


def _words_and_spans(text: str, featurizer: Featurizer, is_html: bool) -> tuple[list[str], list[Span]]:
    settings = featurizer.settings
    piece = _CHUNK if settings.tokenizer == "whitespace" else _PIECE

    def located(text: str, searched: str, words: Words) -> tuple[list[str], list[Span]]:
        found = words(text)
        return found, list(_locate(found, text, [match.span() for match in piece.finditer(searched)], words))

    if not is_html:
        return located(text, text, featurizer.words)
    if settings.tokenizer_version == 1:
        # Its parser keeps no positions, so stretches are read with their tags.
        blanked = _MARKUP.sub(lambda markup: " " * len(markup[0]), text)
        return located(
            text, blanked, lambda page: [word for word in featurizer.tokens(page) if " " not in word]
        )
    visible, origins = _visible(text)
    words, spans = located(visible, visible, featurizer.words)
    typed = ([origin for origin in origins[start:end] if origin[0] < origin[1]] for start, end in spans)
    return words, [(min(found)[0], max(found)[1]) if found else (0, 0) for found in typed]


def _visible(page: str) -> tuple[str, list[Span]]:
    """A page's visible text, and where the page has each of its characters."""
    texts, origins = [], list[Span]()
    for text, start, end in passages(page):
        is_entity = page.startswith("&", start) and len(text) < end - start
        at = -1 if is_entity else page.find(text, start, end)
        origins += [(start, end) if at < 0 else (at + n, at + n + 1) for n in range(len(text))]
        texts.append(text)
    return "".join(texts), origins


def _locate(words: list[str], text: str, pieces: list[Span], tokens: Words) -> Iterator[Span]:
    """Each word's span, or an empty one where it is not found."""
    tokens = functools.cache(tokens)
    chains = _chains(text, pieces)
    spelled = set[tuple[str, int]]()  # the words found in chains, and where
    cursor = tried = 0

    def candidates(word: str) -> Iterator[tuple[int, int, str, bool]]:
        """A first and a last piece, their text, and whether that was put together from lone letters."""
        reach = chains[cursor][0][-1] if cursor in chains else cursor
        for at in range(cursor, min(reach + _LONGEST_GAP, len(pieces))):
            if at in chains and len(word) > 1 and (word, at) not in spelled:
                chain, place = chains[at]
                letters = chain[place : place + len(word) + _LONGEST_ENDING]
                for size in range(len(letters), len(word) - 1, -1):
                    yield at, letters[size - 1], "".join(text[pieces[n][0]] for n in letters[:size]), True
            for first in range(at, max(at - _LONGEST_WORD, cursor - 1), -1):
                if (word, first) not in spelled:
                    yield first, at, text[pieces[first][0] : pieces[at][1]], False

    for word in words:
        span = 0, 0
        for first, last, stretch, is_joined in candidates(word) if tried < _MOST_TRIED else ():
            tried += max(len(stretch), 40)
            if word in tokens(stretch) or word == plainly(stretch):
                span = pieces[first][0], pieces[last][1]
                if is_joined:  # the words of a spaced-out sentence overlap
                    spelled.add((word, first))
                    cursor = first if len(chains[first][0]) >= SENTENCE else last + 1
                else:  # so do character pairs, and one piece may hold several words, as "½" does
                    cursor = first + (len(tokens(stretch)) == 1)
                break
        yield span


def _chains(text: str, pieces: list[Span]) -> dict[int, tuple[list[int], int]]:
    """For each piece in a run of lone letters, the pieces of that run and its place among them."""
    chains: list[list[int]] = []
    for at, (start, end) in enumerate(pieces):
        if end - start == 1 and _LETTER.match(text[start]):
            between = text[pieces[chains[-1][-1]][1] : start] if chains else ""
            if not chains or len(between) > WIDEST_GAP or any(map(str.isalnum, between)):
                chains.append([])
            chains[-1].append(at)
    return {at: (chain, place) for chain in chains if len(chain) > 1 for place, at in enumerate(chain)}
