"""Which of a process's models get a round of background work."""

from collections.abc import Mapping


class Rota:
    """Busy models come up in every round. Idle ones take turns, so their number does not add to the work.

    >>> rota = Rota(idle_per_round=1)
    >>> [rota.next_round({"a": False, "b": True, "c": False}) for _ in range(3)]
    [['b', 'a'], ['b', 'c'], ['b', 'a']]
    """

    def __init__(self, idle_per_round: int) -> None:
        self._idle_per_round = idle_per_round
        self._round = 0
        self._last_turn: dict[str, int] = {}

    def next_round(self, is_busy: Mapping[str, bool]) -> list[str]:
        self._round += 1
        self._last_turn = {name: self._last_turn.get(name, 0) for name in is_busy}
        idle = sorted((name for name in is_busy if not is_busy[name]), key=self._last_turn.__getitem__)
        due = [name for name in is_busy if is_busy[name]] + idle[: self._idle_per_round]
        self._last_turn |= dict.fromkeys(due, self._round)
        return due
