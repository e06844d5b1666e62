"""A record's content as a bag of features, under a model's feature settings."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import chain

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting, WrongValue
from stream_nb.core.records import Record
from stream_nb.core.settings import Settings
from stream_nb.text import parts
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.embeddings.loading import Pin, encoder_for
from stream_nb.text.keys import BETWEEN_WORDS, readable, value_key, word_key
from stream_nb.text.matrix import index_with_arrow
from stream_nb.text.parts import Kind
from stream_nb.text.v2.batch import spaced_many
from stream_nb.text.v2.folding import with_dotless_i
from stream_nb.text.v3 import message
from stream_nb.text.v3 import tokenizer as v3

# Snowball, and jieba's search for words outside its dictionary, take time in the square of a word's length.
# No language has a word of this many characters, so a longer one is not stemmed, or is searched in parts.
_LONGEST_WORD = 1000
_MOST_UNKNOWN = 200  # characters in such a part, of which no two make a dictionary word

_TURKISH = "turkish", "tr", "tur"  # the names that Snowball takes

Splitter = Callable[[str], list[str]]
_Pieces = Callable[[str], list[tuple[str, str]]]
_Stemmer = Callable[[list[str]], list[str]]


class Featurizer:
    """Text is decoded and cut into parts. Each goes through tokenizer, stop words, stemmer and n-grams."""

    def __init__(
        self, settings: Settings, stop_list: Iterable[str] = (), embeddings: Pin | None = None
    ) -> None:
        self._embeddings = embeddings
        self.settings = settings
        version, self._cuts = settings.tokenizer_version, cuts_into_parts(settings)
        self._split = splitter(settings)
        self._stop_list = frozenset(stop_list)
        self._stem = _stemmer(settings.stem) if settings.stem else None
        if self._stem and version > 1 and settings.stem in _TURKISH and settings.tokenizer != "whitespace":
            self._stem = _with_vowel_harmony(self._stem)
        self._ngrams = settings.ngrams
        self._features = (
            settings.tokenizer,
            version,
            settings.html,
            self._stop_list,
            settings.stem,
            self._ngrams,
        )
        self._visible = _html_reader(version) if settings.html else None
        is_refined = self._stop_list or self._stem or self._ngrams > 1
        self._is_plain = not is_refined and settings.tokenizer == "unicode"

    def tokens(self, text: str) -> list[str]:
        """
        >>> Featurizer(Settings(ngrams=2, stem="english"), ["the"]).tokens("The cards failed")
        ['card', 'fail', 'card fail']
        """
        return list(map(readable, self._text_keys([text])[0].split()))

    def decoded(self, text: str) -> str | None:
        """If this model reads the text as a mail, then as a person would see that."""
        return message.decoded(text) if self._cuts else None

    def load(self) -> None:
        """Raises `EmbeddingsUnavailable` now. Otherwise the sentence model is loaded for the first text."""
        if self._embeddings:
            encoder_for(self._embeddings)

    def warm_up(self) -> None:
        """`load`, and also the libraries and tables that would stall a stream's first large batch."""
        self.load()
        index_with_arrow(self._text_keys(["tables for café 退款 www.example.com"] * 100))

    def words(self, text: str) -> list[str]:
        """The tokens of text that is not HTML, without n-grams."""
        return self.refined(self._split(text))

    def refined(self, words: list[str]) -> list[str]:
        """Without stop words, and stemmed."""
        if self._stop_list:
            words = [word for word in words if word not in self._stop_list]
        return self._stem(words) if self._stem else words

    def bag(self, record: Record) -> Bag:
        bag = self._counted(record, self._text_keys)
        if self._embeddings and record.text:
            bag.vector = self._vectors(self._embeddings, {0: record.text}).get(0)
        return bag

    def _counted(self, record: Record, keys_of: Callable[[list[str]], list[bytes]]) -> Bag:
        keys = keys_of([record.text])[0] if record.text else b""
        if not (record.tokens or record.counts or record.numeric or record.categorical):
            return Bag(keys)
        values = sorted(value_key(*pair) for pair in (record.categorical or {}).items())
        keys = self.with_given(keys, [*map(word_key, record.tokens or ()), *values])
        counts = {word_key(token): n for token, n in record.counts.items() if n} if record.counts else None
        return Bag(keys, counts or None, record.numeric or None)

    def with_given(self, keys: bytes, given: list[bytes]) -> bytes:
        """A text's keys, and then those of given tokens and categorical values."""
        return parts.with_given(keys, given) if self._cuts else b" ".join([keys, *given])

    def bags(self, batch: Batch) -> Bags:
        """A bag for each item. That of a reject is empty."""
        keys_of: Callable[[list[str]], list[bytes]] = self._text_keys
        if batch.shared:
            keys_of = partial(batch.shared.keys, self._features, tokenize=keys_of)
        bags = Bags(keys_of(batch.texts))
        for at, item in batch.others.items():
            if isinstance(item, Record):
                bags[at] = self._counted(item, keys_of)
        if self._embeddings:
            texts = {at: item.text for at, item in enumerate(batch) if isinstance(item, Record) and item.text}
            bags.vectors = self._vectors(self._embeddings, texts) if texts else {}
        return bags

    def _vectors(self, embeddings: Pin, texts: dict[int, str]) -> dict[int, bytes]:
        shown = list(map(self._own_words, texts.values()))
        vectors = encoder_for(embeddings).embed(shown)
        return {at: vector for at, vector in zip(texts, vectors, strict=True) if vector}

    def _own_words(self, text: str) -> str:
        if not self._cuts:
            return self._visible(text) if self._visible else text
        found = message.parts_of(text, self._visible, str)
        own = [part for kind, part in found if kind in (Kind.SUBJECT, Kind.TEXT)]
        return "\n".join(own or [part for kind, part in found if kind != Kind.HEADERS])

    def _text_keys(self, texts: Sequence[str]) -> list[bytes]:
        if not self._cuts:
            return self._keys(list(map(self._visible, texts)) if self._visible else texts)
        several = {
            at: message.parts_of(text, self._visible, v3.prepared)
            for at, text in enumerate(texts)
            if self._visible or "\n" in text or "\r" in text
        }
        written = [part for found in several.values() for kind, part in found if kind != Kind.HEADERS]
        single = ["" if at in several else text for at, text in enumerate(texts)] if several else list(texts)
        keys = self._keys(v3.prepared_many(single) + written)
        of_parts = iter(keys[len(texts) :])
        for at, found in several.items():
            keys[at] = parts.joined(
                (kind, part.encode() if kind == Kind.HEADERS else next(of_parts)) for kind, part in found
            )
        return keys[: len(texts)]

    def _keys(self, texts: Sequence[str]) -> list[bytes]:
        """Of texts that are ready for the tokenizer."""
        if not self._is_plain:
            return [with_ngrams(list(map(word_key, self.words(text))), self._ngrams) for text in texts]
        if self.settings.tokenizer_version == 1:
            return list(map(_tokenizer(1)[1], texts))
        keys = spaced_many(texts)
        return v3.shaped_many(keys) if self._cuts else keys


def cuts_into_parts(settings: Settings) -> bool:
    """The `whitespace` tokenizer is for text that has been prepared already, and takes it as it is."""
    return settings.tokenizer_version >= 3 and settings.tokenizer != "whitespace"


def with_ngrams(words: list[bytes], longest: int) -> bytes:
    runs = (zip(*(words[at:] for at in range(size)), strict=False) for size in range(2, longest + 1))
    return b" ".join([*words, *map(BETWEEN_WORDS.join, chain.from_iterable(runs))])


def splitter(settings: Settings) -> Splitter:
    if settings.tokenizer == "whitespace":
        return str.split
    pieces, spaced = _tokenizer(settings.tokenizer_version)
    if settings.tokenizer == "jieba":
        spaced = _jieba(pieces)
    if cuts_into_parts(settings):
        return lambda text: v3.shaped(spaced(v3.prepared(text))).decode().split()
    return lambda text: spaced(text).decode().split()


def _tokenizer(version: int) -> tuple[_Pieces, Callable[[str], bytes]]:
    if version == 1:
        from stream_nb.text.v1.tokenizer import pieces, spaced  # its patterns are slow to compile
    else:
        from stream_nb.text.v2.tokenizer import pieces, spaced
    return pieces, spaced


def _html_reader(version: int) -> Callable[[str], str]:
    reader: Callable[[str], str] = import_module(f"stream_nb.text.v{version}.html").visible_text
    return reader


def _with_vowel_harmony(stem: _Stemmer) -> _Stemmer:
    return lambda words: [word.replace("ı", "i") for word in stem(list(map(with_dotless_i, words)))]


def _jieba(pieces: _Pieces) -> Callable[[str], bytes]:
    """Like `unicode`, but with dictionary words in place of character pairs."""
    try:
        with warnings.catch_warnings(action="ignore"):  # jieba predates current Python and setuptools
            import jieba
    except ImportError:
        raise InvalidSetting("The jieba tokenizer needs jieba. Run: pip install 'stream-nb[jieba]'") from None
    jieba.setLogLevel(logging.WARNING)

    def cut(run: str) -> Iterator[str]:
        start = end = singles = 0
        for word in jieba.cut(run, HMM=False) if len(run) > _LONGEST_WORD else ():
            end, singles = end + len(word), singles + 1 if len(word) == 1 else 0
            if singles == _MOST_UNKNOWN:
                yield from jieba.cut(run[start:end])
                start, singles = end, 0
        yield from jieba.cut(run[start:])

    return lambda text: " ".join(" ".join(cut(run)) if run else words for run, words in pieces(text)).encode()


def _stemmer(language: str) -> _Stemmer:
    import Stemmer

    try:
        stemmer = Stemmer.Stemmer(language)
    except (KeyError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise WrongValue("stem", f"one of {known}, not {language!r}") from None
    lock = threading.Lock()  # a stemmer keeps state between words

    def stem(words: list[str]) -> list[str]:
        with lock:
            if max(map(len, words), default=0) <= _LONGEST_WORD:
                return list(stemmer.stemWords(words))
            return [stemmer.stemWord(word) if len(word) <= _LONGEST_WORD else word for word in words]

    return stem
