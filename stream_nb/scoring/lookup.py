"""Some messages' features, with their stored counts at one model version."""

from collections.abc import Callable, Iterator, Sequence

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Evidence, Floats
from stream_nb.model.state import Model
from stream_nb.scoring.evidence import evidence_of, numbers_of
from stream_nb.scoring.paired import Paired
from stream_nb.text.bags import Bags

# Some of the features, and what is known of them.
Block = tuple[list[bytes], Evidence]


class Lookup:
    """`blocks` goes through all the features, so many at a time as fit in memory.

    `vector_rows` gives the occurrences and documents of the vectors' dimensions, if any bag has a vector.
    """

    def __init__(
        self,
        model: Model,
        bags: Bags,
        blocks: Callable[[], Iterator[Block]],
        paired: Paired | None,
        vector_rows: Callable[[], tuple[Floats, Floats]],
    ) -> None:
        self.model, self.bags, self.blocks, self.vector_rows = model, bags, blocks, vector_rows
        self.paired = paired  # only under `aode`
        self.numbers = numbers_of(model.totals, bags) if bags.numeric else {}

    @staticmethod
    def whole(
        model: Model, bags: Bags, occurrences: Floats, documents: Floats, paired: Paired | None
    ) -> "Lookup":
        """The rows are those of the bags' keys, then of `paired`, then of any vectors' dimensions."""
        keys = bags.matrix.keys
        if paired:
            paired.take(model.totals, documents[paired.places])
        block = keys, evidence_of(keys, bags.matrix.counts, occurrences[: len(keys)], documents[: len(keys)])
        last = slice(-model.dimensions, None)
        return Lookup(
            model, bags, lambda: iter([block]), paired, lambda: (occurrences[last], documents[last])
        )

    @staticmethod
    def in_blocks(model: Model, bags: Bags, stored: Sequence[bytes], paired: Paired | None) -> "Lookup":
        """For a message with so many words that its rows can only be held as they are stored."""
        if paired:
            paired.take(model.totals, model.rows([stored[at] for at in paired.places]).documents)

        def blocks() -> Iterator[Block]:
            matrix, size = bags.matrix, bounds.rows_per_step(len(model.labels))
            for start in range(0, len(matrix.keys) or 1, size):
                some = slice(start, min(start + size, len(matrix.keys)))
                keys, rows = matrix.keys[some], model.rows(stored[some])
                yield keys, evidence_of(keys, matrix.counts[:, some], rows.occurrences, rows.documents)

        return Lookup(model, bags, blocks, paired, lambda: model.rows(stored[-model.dimensions :])[:2])
