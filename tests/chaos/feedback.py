"""Generated feedback, and the records that are in force once all of it has been applied."""

import itertools
import random

LABELS = ("billing", "delivery", "account", "other")
_WORDS = [f"w{n}" for n in range(3_000)]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


class Feedback:
    """Half of the new records have no id, so the ledger cannot hide one that was read twice."""

    def __init__(self, count: int, seed: int, multi_label: bool = False) -> None:
        self._multi_label = multi_label
        self._random = random.Random(seed)
        self._anonymous: list[dict] = []
        self._named: dict[str, dict] = {}
        self._open_ids: list[str] = []
        self.corrections = 0
        self.messages = [self._next(number) for number in range(count)]

    @property
    def in_force(self) -> list[dict]:
        return [*self._anonymous, *self._named.values()]

    def text(self) -> str:
        return " ".join(self._random.choices(_WORDS, cum_weights=_WEIGHTS, k=self._random.randint(3, 15)))

    def _label(self) -> str | list[str]:
        if self._multi_label:
            return self._random.sample(LABELS, self._random.randint(0, 3))
        return self._random.choice(LABELS)

    def _next(self, number: int) -> dict | bytes:
        roll = self._random.random()
        if roll < 0.002:
            return b"malformed %d" % number
        if roll < 0.2 and self._open_ids:
            return self._correction()
        record = {"text": self.text(), "label": self._label()}
        if roll < 0.6:
            self._anonymous.append(record)
            return record
        self._open_ids.append(id_ := f"r{number}")
        self._named[id_] = record
        return {"id": id_, **record}

    def _correction(self) -> dict:
        self.corrections += 1
        # Mostly of recent records, which a fault is the likeliest to have touched.
        place = -1 - int(self._random.expovariate(1 / 500)) % len(self._open_ids)
        id_, label = self._open_ids[place], self._label()
        match self._random.choice(
            ["repeat", "relabel", "replace", "automatic", "retract", *["add", "remove"] * self._multi_label]
        ):
            case "add" | "remove" as change:
                own, one = set(self._named[id_]["label"]), self._random.choice(LABELS)
                self._named[id_] = self._named[id_] | {
                    "label": sorted(own | {one} if change == "add" else own - {one})
                }
                return {"id": id_, f"{change}_labels": [one]}
            case "repeat":
                return {"id": id_, **self._named[id_]}
            case "relabel":
                self._named[id_] = self._named[id_] | {"label": label}
                return {"id": id_, "label": label}
            case "replace":
                self._named[id_] = {"text": self.text(), "label": label}
                return {"id": id_, **self._named[id_]}
            case "automatic":
                return {"id": id_, **self._named[id_], "label": label, "label_source": "auto"}
            case _:
                del self._open_ids[place], self._named[id_]
                return {"id": id_, "retract": True}
