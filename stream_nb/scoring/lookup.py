"""Some messages' features, with their stored counts at one model version."""

from collections.abc import Callable, Iterator, Sequence

from stream_nb import bounds
from stream_nb.bayes.counts import Evidence, Floats
from stream_nb.features.bags import Bags
from stream_nb.model.evidence import evidence_of, numbers_of
from stream_nb.model.state import Model

# Some of the features, and what is known of them.
Block = tuple[list[bytes], Evidence]


class Lookup:
    """`blocks` goes through all the features, so many at a time as fit in memory."""

    def __init__(self, model: Model, bags: Bags, blocks: Callable[[], Iterator[Block]]) -> None:
        self.model, self.bags, self.blocks = model, bags, blocks
        self.numbers = numbers_of(model.totals, bags) if bags.numeric else {}

    @staticmethod
    def whole(model: Model, bags: Bags, occurrences: Floats, documents: Floats) -> "Lookup":
        keys = bags.matrix.keys
        block = keys, evidence_of(keys, bags.matrix.counts, occurrences, documents)
        return Lookup(model, bags, lambda: iter([block]))

    @staticmethod
    def in_blocks(model: Model, bags: Bags, stored: Sequence[bytes]) -> "Lookup":
        """For a message with so many words that its rows can only be held as they are stored."""

        def blocks() -> Iterator[Block]:
            matrix, size = bags.matrix, bounds.rows_per_step(len(model.labels))
            for start in range(0, len(matrix.keys), size):
                some = slice(start, start + size)
                keys, rows = matrix.keys[some], model.rows(stored[some])
                yield keys, evidence_of(keys, matrix.counts[:, some], rows.occurrences, rows.documents)

        return Lookup(model, bags, blocks)
