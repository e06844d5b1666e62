"""Which reviewer has which awaiting message in hand. One note holds that for all servers."""

from collections.abc import Collection, Iterable

from xxhash import xxh3_64_intdigest

from stream_nb.model.catalogue import CLAIMS, Claim

HELD_FOR, SKIPPED_FOR = 5 * 60 * 10**6, 60 * 60 * 10**6  # microseconds
_MOST_SKIPS = 5000  # beyond which the oldest are forgotten


class Claims:
    """The claims in force at `now`, as one reviewer sees them. Someone without a name claims nothing."""

    def __init__(self, note: bytes, reviewer: str | None, now: int) -> None:
        self._me = None if reviewer is None else xxh3_64_intdigest(reviewer.encode(errors="replace"))
        self._now = now
        self._all = [one for one in CLAIMS.decode(note) or () if one.until > now]

    @property
    def own(self) -> list[bytes]:
        return [one.key for one in self._all if one.reviewer == self._me and not one.is_skip]

    @property
    def of_others(self) -> set[bytes]:
        return {one.key for one in self._all if one.reviewer != self._me and not one.is_skip}

    @property
    def skipped(self) -> set[bytes]:
        return {one.key for one in self._all if one.reviewer == self._me and one.is_skip}

    def holding(self, keys: Iterable[bytes], skipped: Collection[bytes]) -> bytes:
        """The note in which this reviewer has just these in hand, and has also skipped those."""
        claims = [one for one in self._all if one.reviewer != self._me and not one.is_skip]
        skips = [one for one in self._all if one.is_skip]
        if self._me is not None:
            claims += [Claim(key, self._me, self._now + HELD_FOR) for key in keys]
            skips += [Claim(key, self._me, self._now + SKIPPED_FOR, True) for key in skipped]
        return CLAIMS.encode(claims + skips[-_MOST_SKIPS:])
