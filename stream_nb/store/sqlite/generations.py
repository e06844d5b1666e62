"""One model's generations in the embedded backend, and their roles."""

import sqlite3

from stream_nb.store.roles import Role
from stream_nb.store.sqlite.tables import Tables


def _marked(role: Role | None) -> int | str:
    """The column `current`. SQL takes the name of a role for false, so release 1.0 passes those over."""
    return 0 if role is None else 1 if role == "current" else role


class Generations:
    """Inside a transaction. The role None is that of a staged generation, or of a replaced one."""

    def __init__(self, db: sqlite3.Connection, model: str) -> None:
        self._db, self._model = db, model

    def holder(self, role: Role) -> Tables | None:
        return next(iter(self._where("current = ?", _marked(role))), None)

    def named(self, generation: str, *roles: Role | None) -> Tables | None:
        """With `roles`, only if it has one of them."""
        has_role = f" AND current IN ({','.join('?' * len(roles))})" if roles else ""
        return next(iter(self._where(f"generation = ?{has_role}", generation, *map(_marked, roles))), None)

    def add(self, generation: str) -> None:
        self._db.execute(
            "INSERT INTO stream_nb_generations VALUES (NULL, ?, ?, 0)", (self._model, generation)
        )

    def give(self, generation: str, role: Role) -> None:
        self.end(role)
        query = "UPDATE stream_nb_generations SET current = ? WHERE generation = ?"
        self._db.execute(query, (_marked(role), generation))

    def end(self, role: Role) -> None:
        query = "UPDATE stream_nb_generations SET current = 0 WHERE model = ? AND current = ?"
        self._db.execute(query, (self._model, _marked(role)))

    def delete(self, *generations: Tables) -> None:
        for tables in generations:
            self._db.execute("DELETE FROM stream_nb_entries WHERE generation = ?", (tables.number,))
            self._db.execute("DELETE FROM stream_nb_generations WHERE id = ?", (tables.number,))

    def delete_unused(self) -> None:
        self.delete(*self._where("current = 0"))

    def delete_all(self) -> None:
        self.delete(*self._where("TRUE"))

    def _where(self, condition: str, *values: int | str) -> list[Tables]:
        query = f"SELECT id, generation FROM stream_nb_generations WHERE model = ? AND {condition}"
        return [Tables(self._db, *found) for found in self._db.execute(query, (self._model, *values))]
