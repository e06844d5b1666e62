"""A table that tells of its changes as Debezium does."""

import random

WORDS = ["card", "refund", "login", "parcel", "late", "charged", "password", "courier"]


def event(op, before=None, after=None, **more):
    return {"before": before, "after": after, "source": {"table": "tickets"}, "op": op, **more}


def with_schema(payload):
    return {"schema": {"type": "struct", "optional": False}, "payload": payload}


class Table:
    """`events` holds (id, event), with None for a tombstone. Unless `full`, an event lacks the row before."""

    def __init__(self, seed, full):
        self.rows, self.events, self._random, self._full = {}, [], random.Random(seed), full

    def change(self, times, ids=40):
        for _ in range(times):
            key = self._random.randrange(ids)
            old = self.rows.get(key)
            if old and self._random.random() < 0.2:
                del self.rows[key]
                self._tell(key, "d", old if self._full else dict.fromkeys(old) | {"id": key}, None)
                self.events.append((key, None))
                continue
            fresh = {
                "body": self._random.choice([" ".join(self._random.choices(WORDS, k=3))] * 9 + [None]),
                "team": self._random.choice(["billing", "account", "delivery", None]),
                "status": self._random.choice(["closed", "closed", "open"]),
                "views": self._random.randrange(100),
            }
            name = self._random.choice(list(fresh))
            self.rows[key] = row = old | {name: fresh[name]} if old else {"id": key, **fresh}
            self._tell(key, "u" if old else self._random.choice("cr"), old if self._full else None, row)

    def _tell(self, key, op, before, after):
        # Several events share a millisecond, all of them long ago.
        self.events.append((key, event(op, before, after, ts_ms=1_600_000_000_000 + len(self.events) // 3)))

    def labelled(self, status=None):
        rows = [row for row in self.rows.values() if status in (None, row["status"])]
        return [{"text": row["body"], "label": row["team"]} for row in rows if row["body"] and row["team"]]
