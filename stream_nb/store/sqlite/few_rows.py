"""`RowTotals` for a commit that only adds to a few rows. There NumPy's cost per call would be most of it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from stream_nb.store.protocol import Commit
from stream_nb.store.row_format import added_to
from stream_nb.store.rows import counter
from stream_nb.text.keys import TEXT, namespace

_MOST_CHANGES = 250


class FewRows:
    def __init__(self) -> None:
        self.counters = Counter[bytes]()
        self.histograms: dict[int, dict[int, int]] = {}

    @staticmethod
    def can_take(commit: Commit) -> bool:
        numbers = commit.cells.numbers
        if len(numbers) > _MOST_CHANGES or commit.folds or commit.erase:
            return False
        return bool(numbers[:, 1:3].min(initial=1) > 0 and not numbers[:, 3].any())

    def apply(self, commit: Commit, old: Sequence[bytes], version: int) -> tuple[list[bytes], list[bytes]]:
        keys, rows, changes = list(commit.cells.keys), [], iter(commit.cells.numbers.tolist())
        # By namespace and class: the added occurrences and documents, and the documents that were there.
        found = defaultdict[tuple[bytes, int], list[tuple[int, int, int]]](list)
        for key, row, width in zip(keys, old, commit.cells.widths.tolist(), strict=True):
            space = namespace(key)
            if width and not row:
                self.counters[counter(b"rows", None, space)] += 1
            for class_id, occurrences, documents, _ in islice(changes, width):
                row, had = added_to(row, version, class_id, occurrences, documents)
                found[space, class_id].append((occurrences, documents, had))
            rows.append(row)
        for (space, class_id), cells in found.items():
            self._count(space, class_id, *zip(*cells, strict=True))
        return keys, rows

    def _count(
        self,
        space: bytes,
        class_id: int,
        occurrences: Sequence[int],
        added: Sequence[int],
        had: Sequence[int],
    ) -> None:
        self.counters[counter(b"occurrences", class_id, space)] = sum(occurrences)
        self.counters[counter(b"presences", class_id, space)] = sum(added)
        self.counters[counter(b"distinct", class_id, space)] = had.count(0)
        if space == TEXT:
            moves = self.histograms[class_id] = defaultdict(int)
            for before, more in zip(had, added, strict=True):
                moves[before] -= 1
                moves[before + more] += 1
