"""fastText's format: a record a line, with its label as a word that starts with `__label__`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.layout import TextLayout
from stream_nb.formats.files.names import Wanted, folded
from stream_nb.formats.files.objects import Objects
from stream_nb.formats.files.rows import too_large
from stream_nb.formats.files.text import Block, lines

_LABEL = re.compile(r"(?<!\S)__label__(\S*+)\s*+")
# With a comma or a quote mark in it, the word is more likely the start of a table's row.
_PLAIN_LABEL = re.compile(r'^\s*+__label__[^\s,;|"]++(?!\S)|\s__label__[^\s,;|"]++\s*+$')
_SAMPLE = 20  # lines


def is_fasttext(head: str, options: FileOptions) -> bool:
    r"""
    >>> [is_fasttext(head, FileOptions()) for head in ("__label__a hi\n", "text\tlabel\nhi\t__label__a\n")]
    [True, False]
    """
    first, *others = [*filter(str.strip, head.lstrip().split("\n", _SAMPLE)[:_SAMPLE])] or [""]
    if _PLAIN_LABEL.search(first):
        return True
    is_header = set(map(folded, Wanted(options.fields, None).flags)) & set(
        map(folded, re.split('[\t,;|"]', first))
    )
    return not is_header and 2 * sum(bool(_PLAIN_LABEL.search(line)) for line in others) > len(others)


class FastText(Objects, TextLayout):
    has_rows = True

    def __init__(self, name: str, options: FileOptions, labelled: bool | None) -> None:
        self.columns = [options.fields.text_field[0], options.fields.label_field]
        self._choose_fields([], name, options, labelled)

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        for block in lines(chunks, self._longest):
            if block is None:
                yield None
                continue
            kept = {at: line for at, line in enumerate(block[1], block[0]) if line.strip().strip("\x1a\0")}
            yield list(kept), list(kept.values()), [None] * len(kept)

    def _objects(self, block: Block) -> list[object]:
        longest = self._longest
        return [too_large(longest) if len(raw) > longest else self.original(raw, None) for raw in block[1]]

    def original(self, raw: str, cells: Any) -> object:
        parts = _LABEL.split(raw)
        labels = list(dict.fromkeys(parts[1::2]))
        text, label = self.columns
        # The parser rejects a list of several labels, and names them.
        return {text: "".join(parts[::2]).strip(), label: labels[0] if len(labels) == 1 else labels or None}

    def context(self, cells: Any) -> dict[str, Any]:
        return {"format": "fasttext"}
