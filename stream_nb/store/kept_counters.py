"""All counters of one version. A store keeps the last ones, and reads only what has changed."""

from stream_nb.store.protocol import Commit, Cursor, Entries, Head

FEW_COUNTERS = 1000  # up to here, reading them all costs less than reading far back in the log
_HISTORY = 16  # steps; readers that share a store are seldom further apart


class KeptCounters(dict[bytes, bytes]):
    """Never changed once it is handed out, so threads and model versions can share it."""

    def __init__(self, cursor: Cursor, counters: Entries) -> None:
        super().__init__(counters)
        self.cursor = cursor
        self._steps: list[tuple[Cursor, list[bytes]]] = []  # an earlier version, and what changed after it

    @property
    def are_many(self) -> bool:
        return len(self) > FEW_COUNTERS

    def at(self, cursor: Cursor, changes: Entries) -> "KeptCounters":
        """Those of a later version."""
        if cursor == self.cursor:
            return self
        later = KeptCounters(cursor, self)
        patch(later, changes)
        later._steps = [*self._steps[1 - _HISTORY :], (self.cursor, list(changes))]
        return later

    def changed_since(self, cursor: Cursor) -> set[bytes] | None:
        """The names of those that may differ from an earlier version's. None if that is not known."""
        changed: set[bytes] = set()
        if cursor == self.cursor:
            return changed
        for earlier, names in reversed(self._steps):
            changed.update(names)
            if earlier == cursor:
                return changed
        return None


def note_made(commit: Commit, parent: bytes, cursor: Cursor, time: int, changes: Entries) -> None:
    """For a commit that has followed the stamp `parent`, and has left these counters as they are given."""
    if (
        (head := commit.planned_on)
        and head.cursor.stamp == parent
        and isinstance(head.counters, KeptCounters)
    ):
        meta = commit.writes.get("state", {}).get(b"meta", head.meta)
        commit.made = Head(cursor, time, meta, head.counters.at(cursor, changes), {})


def latest(kept: KeptCounters | None, commit: Commit) -> KeptCounters | None:
    return commit.made.counters if commit.made and isinstance(commit.made.counters, KeptCounters) else kept


def patch(counters: Entries, changes: Entries) -> None:
    for name, value in changes.items():
        if value:
            counters[name] = value
        else:
            counters.pop(name, None)
