"""Reading a model's head without holding Redis for long, however many counters it has. See lua/head.lua."""

from typing import Any

from stream_nb.store.kept_counters import FEW_COUNTERS, KeptCounters, patch
from stream_nb.store.protocol import ABSENT, Cursor, Entries, Head
from stream_nb.store.redis.scripts import READS, Scripts, unpack


class Heads:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._kept: KeptCounters | None = None

    def run(
        self, script: str, generation: str, request: dict[str, Any]
    ) -> tuple[list[Any], Head | None] | None:
        """Runs a script whose reply ends with a head, or with false. Gives the rest of it, and that head."""
        kept = self._kept
        while True:
            if kept is not None and kept.cursor.generation != generation:
                kept = None
            known = {"kept": kept is not None and _named(kept.cursor)}
            if (reply := self._scripts.run(script, READS, generation, request | known)) is None:
                return None
            *rest, head = unpack(reply)
            if not head:
                return rest, None
            version, stamp, time, meta, histograms, changes, whole = head
            cursor = Cursor(generation, version, stamp)
            if changes and kept is not None:
                counters = kept.at(cursor, dict(zip(*changes, strict=True)))
            elif whole is not False:
                counters = KeptCounters(cursor, _paired(whole))
            else:
                kept = self._scan(generation)
                continue
            self._kept = counters if len(counters) > FEW_COUNTERS else None
            return rest, Head(cursor, time, meta or ABSENT, counters, _paired(histograms))

    def _scan(self, generation: str) -> KeptCounters | None:
        """None if the log did not lead from each step to the next."""
        counters: Entries = {}
        request: dict[str, Any] = {"kept": False, "cursor": b"0"}
        while (reply := self._scripts.run("counters", READS, generation, request)) is not None:
            version, stamp, changes, position, page = unpack(reply)
            patch(counters, dict(zip(*changes, strict=True)))
            counters |= _paired(page)
            cursor = Cursor(generation, version, stamp)
            if position == b"0":
                return KeptCounters(cursor, counters)
            request = {"kept": _named(cursor), "cursor": position}
        return None


def _named(cursor: Cursor) -> dict[str, Any]:
    return {"version": cursor.version, "stamp": cursor.stamp}


def _paired(flat: list[bytes]) -> Entries:
    return dict(zip(flat[::2], flat[1::2], strict=True))
