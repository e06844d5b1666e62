"""Turning content that was stored under one model's feature settings into that of another's."""

from collections.abc import Sequence

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.model.ledger import Awaiting, Content
from stream_nb.model.meta import Era, Meta
from stream_nb.model.state import Model
from stream_nb.text import parts
from stream_nb.text.bags import Bag
from stream_nb.text.featurizer import Featurizer, with_ngrams
from stream_nb.text.keys import BETWEEN_WORDS, namespace, readable, word_key


def needing_text(old: Meta, new: Meta) -> list[str]:
    """The options that differ in a way which the stored tokens cannot follow."""
    before, after = old.settings, new.settings
    names = [
        name
        for name in ("tokenizer", "tokenizer_version", "html")
        if getattr(before, name) != getattr(after, name)
    ]
    is_stop_list_lost = old.stop_list != new.stop_list if before.stem else {*old.stop_list} - {*new.stop_list}
    names += ["stop_words"] * bool(is_stop_list_lost)
    names += ["stem"] * (before.stem not in (None, after.stem))
    return names + ["embeddings"] * (new.own_era.vectors not in (None, old.own_era.vectors))


def keys_by_kind(content: Content, era: Era) -> tuple[list[bytes], list[bytes], list[bytes]]:
    """The words that the text gave, without n-grams; the given tokens; and the categorical values."""
    words, values = content.bag.keys.split(), []
    while words and namespace(words[-1]):
        values.append(words.pop())
    words, given = words[: len(words) - content.given], words[len(words) - content.given :]
    return (
        _without_ngrams(words, era),
        given,
        values[::-1],
    )


def _without_ngrams(keys: list[bytes], era: Era) -> list[bytes]:
    return [key for key in keys if BETWEEN_WORDS not in key] if era.ngrams > 1 else keys


def _without_the_last(keys: bytes, count: int) -> bytes:
    return b"".join(keys.rsplit(None, count)[:-count]) if count else keys


def lacks_text(content: Content, era: Era) -> bool:
    return content.text is None and bool(keys_by_kind(content, era)[0])


def awaited_content(message: Awaiting, model: Model) -> Content:
    """A message may have been tagged before a `promote` or `rollback`."""
    if message.era == model.meta.era or message.era >= len(model.meta.eras):
        return message.content
    return Converter(model.meta.eras[message.era], model).convert([message.content])[0]


class Converter:
    """Kept text gives what learning the record anew would. Otherwise the stored words are taken further."""

    def __init__(self, era: Era, target: Model) -> None:
        self._era, meta = era, target.meta
        self._refines = not era.is_stemmed and bool(meta.stop_list or meta.settings.stem)
        self._keeps_vectors = era.vectors == meta.own_era.vectors
        spares_embedding = self._keeps_vectors and meta.embeddings
        self._featurizer = (
            Featurizer(meta.settings, meta.stop_list) if spares_embedding else target.featurizer
        )

    def convert(self, contents: Sequence[Content]) -> list[Content]:
        texts = Batch.blank(len(contents))
        texts.texts = [content.text or "" for content in contents]
        return list(map(self._converted, contents, self._featurizer.bags(texts)))

    def _converted(self, content: Content, of_text: Bag) -> Content:
        old, (_, given, values) = content.bag, keys_by_kind(content, self._era)
        keys = of_text.keys
        if content.text is None:
            written = parts.split(_without_the_last(old.keys, len(given + values)))
            keys = parts.joined((kind, self._taken_further(kind, own)) for kind, own in written)
        vector = old.vector if self._keeps_vectors else of_text.vector
        bag = Bag(self._featurizer.with_given(keys, given + values), old.counts, old.numeric, vector)
        return replace(content, bag=bag)

    def _taken_further(self, kind: parts.Kind, keys: bytes) -> bytes:
        if kind == parts.Kind.HEADERS:
            return keys
        words = _without_ngrams(keys.split(), self._era)
        if self._refines:
            words = list(map(word_key, self._featurizer.refined(list(map(readable, words)))))
        return with_ngrams(words, self._featurizer.settings.ngrams)
