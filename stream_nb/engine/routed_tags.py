"""The answers of many models for one batch, put back in its order."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec

from stream_nb.core.errors import Wording
from stream_nb.core.records import Combined, Prediction, Rejects, Status
from stream_nb.engine.route import Route, Target
from stream_nb.scoring.scorer import unanswered
from stream_nb.scoring.tagged import Tagged

_ENCODE = msgspec.json.Encoder().encode


class RoutedTags:
    """It has what entrances use of `Tagged`. `unrouted` are the records that have no tenant."""

    def __init__(
        self, route: Route, ids: list[str | int | None], unrouted: Rejects, wording: Wording
    ) -> None:
        self._ids, self._has_targets = ids, bool(route.targets)
        self._tenants, self._parts = [route.template] * len(ids), list[tuple[str, list[int], Tagged]]()
        self.statuses: list[Status] = ["ok"] * len(ids)
        self._rejects = dict(unrouted)
        places, tagged = (
            list(self._rejects),
            unanswered(route.template, list(self._rejects.values()), wording),
        )
        for target in route.models_of("").values() if unrouted else ():
            self.add(route.template, target, places, tagged)

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, tenant: str, target: Target | None, places: list[int], tagged: Tagged) -> None:
        """A record's status is the first of its targets' that is not `ok`."""
        self._parts.append((target.field if target else "", places, tagged))
        for at, status in zip(places, tagged.statuses, strict=True):
            self._tenants[at] = tenant
            self.statuses[at] = status if self.statuses[at] == "ok" else self.statuses[at]
        for index, error in tagged.rejects:
            self._rejects.setdefault(places[index], error)

    @property
    def rejects(self) -> Rejects:
        return sorted(self._rejects.items())

    @cached_property
    def predictions(self) -> list[Prediction | Combined]:
        return self._in_order(tagged.predictions for *_, tagged in self._parts)

    def json(self, inputs: Iterable[object] | None = None) -> list[bytes]:
        parts = (tagged.json() for *_, tagged in self._parts)
        if self._has_targets:
            encoded = list(map(_ENCODE, self._in_order(map(msgspec.Raw, part) for part in parts)))
        else:
            encoded = self._in_order(parts)
        for at, given in enumerate(inputs or ()):
            if given is not msgspec.UNSET:
                encoded[at] = b'%b,"input":%b}' % (encoded[at][:-1], _ENCODE(given))
        return encoded

    def json_lines(self, inputs: Iterable[object] | None = None) -> bytes:
        return b"\n".join([*self.json(inputs), b""])

    def _in_order(self, answers: Iterable[Iterable[Any]]) -> list[Any]:
        """From those of each part. With targets, a record's answers are combined."""
        by_target = defaultdict[str, list[Any]](lambda: [None] * len(self))
        for (target, places, _), own in zip(self._parts, answers, strict=True):
            found = by_target[target]
            for at, answer in zip(places, own, strict=True):
                found[at] = answer
        if not self._has_targets:
            return by_target[""]
        targets = (dict(zip(by_target, own, strict=True)) for own in zip(*by_target.values(), strict=True))
        return list(map(Combined, self._ids, self._tenants, self.statuses, targets))


Tags = Tagged | RoutedTags
