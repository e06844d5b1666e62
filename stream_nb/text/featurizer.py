"""A record's content as a bag of features, under a model's feature settings."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting, WrongValue
from stream_nb.core.records import Record
from stream_nb.core.settings import Settings
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.embeddings.loading import Pin, encoder_for
from stream_nb.text.keys import value_key, word_key
from stream_nb.text.matrix import index_with_arrow
from stream_nb.text.v2.batch import spaced_many
from stream_nb.text.v2.folding import with_dotless_i

# Snowball, and jieba's search for words outside its dictionary, take time in the square of a word's length.
# No language has a word of this many characters, so a longer one is not stemmed, or is searched in parts.
_LONGEST_WORD = 1000
_MOST_UNKNOWN = 200  # characters in such a part, of which no two make a dictionary word

_TURKISH = "turkish", "tr", "tur"  # the names that Snowball takes

Splitter = Callable[[str], list[str]]
_Pieces = Callable[[str], list[tuple[str, str]]]
_Stemmer = Callable[[list[str]], list[str]]


class Featurizer:
    """Text goes through HTML, tokenizer, stop words, stemmer and n-grams, in that order."""

    def __init__(
        self, settings: Settings, stop_list: Iterable[str] = (), embeddings: Pin | None = None
    ) -> None:
        self._embeddings = embeddings
        self.settings = settings
        version = settings.tokenizer_version
        self._split = splitter(settings)
        self._stop_list = frozenset(stop_list)
        self._stem = _stemmer(settings.stem) if settings.stem else None
        if self._stem and version > 1 and settings.stem in _TURKISH and settings.tokenizer != "whitespace":
            self._stem = _with_vowel_harmony(self._stem)
        self._ngrams = settings.ngrams
        self._visible = _html_reader(version) if settings.html else None
        plain = not (self._stop_list or self._stem or self._visible or self._ngrams > 1)
        is_plain = plain and settings.tokenizer == "unicode"
        self._text_keys = _tokenizer(version)[1] if is_plain else self._spaced
        self._has_tables = is_plain and version > 1

    def tokens(self, text: str) -> list[str]:
        """
        >>> Featurizer(Settings(ngrams=2, stem="english"), ["the"]).tokens("The cards failed")
        ['card', 'fail', 'card fail']
        """
        words = self.words(self._visible(text) if self._visible else text)
        return words + [
            " ".join(words[start : start + size])
            for size in range(2, self._ngrams + 1)
            for start in range(len(words) - size + 1)
        ]

    def load(self) -> None:
        """Raises `EmbeddingsUnavailable` now. Otherwise the sentence model is loaded for the first text."""
        if self._embeddings:
            encoder_for(self._embeddings)

    def warm_up(self) -> None:
        """`load`, and also the libraries and tables that would stall a stream's first large batch."""
        self.load()
        index_with_arrow(self._many_text_keys(["tables for café 退款 www.example.com"] * 100))

    def words(self, text: str) -> list[str]:
        """The tokens of text that is not HTML, without n-grams."""
        return self.refined(self._split(text))

    def refined(self, words: list[str]) -> list[str]:
        """Without stop words, and stemmed."""
        if self._stop_list:
            words = [word for word in words if word not in self._stop_list]
        return self._stem(words) if self._stem else words

    def bag(self, record: Record) -> Bag:
        bag = self._counted(record)
        if self._embeddings and record.text:
            bag.vector = self._vectors(self._embeddings, {0: record.text}).get(0)
        return bag

    def _counted(self, record: Record) -> Bag:
        keys = self._text_keys(record.text) if record.text else b""
        if not (record.tokens or record.counts or record.numeric or record.categorical):
            return Bag(keys)
        if record.tokens:
            keys = b" ".join([keys, *map(word_key, record.tokens)])
        if record.categorical:
            keys = b" ".join([keys, *sorted(value_key(*pair) for pair in record.categorical.items())])
        counts = {word_key(token): n for token, n in record.counts.items() if n} if record.counts else None
        return Bag(keys, counts or None, record.numeric or None)

    def bags(self, batch: Batch) -> Bags:
        """A bag for each item. That of a reject is empty."""
        bags = Bags(self._many_text_keys(batch.texts))
        for at, item in batch.others.items():
            if isinstance(item, Record):
                bags[at] = self._counted(item)
        if self._embeddings:
            texts = {at: item.text for at, item in enumerate(batch) if isinstance(item, Record) and item.text}
            bags.vectors = self._vectors(self._embeddings, texts) if texts else {}
        return bags

    def _vectors(self, embeddings: Pin, texts: dict[int, str]) -> dict[int, bytes]:
        shown = list(map(self._visible, texts.values()) if self._visible else texts.values())
        vectors = encoder_for(embeddings).embed(shown)
        return {at: vector for at, vector in zip(texts, vectors, strict=True) if vector}

    def _many_text_keys(self, texts: Sequence[str]) -> list[bytes]:
        return spaced_many(texts) if self._has_tables else list(map(self._text_keys, texts))

    def _spaced(self, text: str) -> bytes:
        return b" ".join(map(word_key, self.tokens(text)))


def splitter(settings: Settings) -> Splitter:
    pieces, spaced = _tokenizer(settings.tokenizer_version)
    if settings.tokenizer == "jieba":
        return _jieba(pieces)
    return (lambda text: spaced(text).decode().split()) if settings.tokenizer == "unicode" else str.split


def _tokenizer(version: int) -> tuple[_Pieces, Callable[[str], bytes]]:
    if version == 1:
        from stream_nb.text.v1.tokenizer import pieces, spaced  # its patterns are slow to compile
    else:
        from stream_nb.text.v2.tokenizer import pieces, spaced
    return pieces, spaced


def _html_reader(version: int) -> Callable[[str], str]:
    if version == 1:
        from stream_nb.text.v1.html import visible_text
    else:
        from stream_nb.text.v2.html import visible_text
    return visible_text


def _with_vowel_harmony(stem: _Stemmer) -> _Stemmer:
    return lambda words: [word.replace("ı", "i") for word in stem(list(map(with_dotless_i, words)))]


def _jieba(pieces: _Pieces) -> Splitter:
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

    def split(text: str) -> list[str]:
        return [word for run, tokens in pieces(text) for word in (cut(run) if run else tokens.split())]

    return split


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
