"""What `Classifier` gives when its model has fields in braces, or when it has targets."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pickle import PicklingError
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from stream_nb.core.errors import InvalidSetting, WrongValue, keyword, shown
from stream_nb.core.records import Combined, Prediction, Tally
from stream_nb.core.services import Routing
from stream_nb.core.settings import SCORING_OPTIONS, STORED_OPTIONS, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.engine.lots import Lot
from stream_nb.engine.route import Route
from stream_nb.engine.router import Router, for_tenants
from stream_nb.formats.frames import object_of, with_originals
from stream_nb.formats.parsing import RecordParser
from stream_nb.monitoring.describe import list_models
from stream_nb.python import pickling
from stream_nb.python.checks import Errors, check_top, raise_first, raises_errors
from stream_nb.python.classifier import WAITS_FROM, Classifier, Content
from stream_nb.python.routed_columns import RoutedColumns
from stream_nb.store import open_store
from stream_nb.store.protocol import REGISTER


class RoutedClassifier:
    """Learns and tags each record with its own tenant's models. Safe in threads and forked processes.

    >>> with Classifier(model="ws-{workspace}", target="team") as nb:
    ...     _ = nb.learn("card was charged twice", workspace=7, team="billing")
    ...     _ = nb.learn("cannot log in", workspace=7, team="account")
    ...     [nb.tag("charged twice", workspace=one).targets["team"].label for one in (7, 8)]
    ['billing', None]
    """

    def __init__(self, store: str | None, route: Route, options: ModelOptions) -> None:
        self._store, self._address = open_store(store, REGISTER), pickling.lasting_address(store)
        self._route, self._options, self._pid = route, options, 0

    @classmethod
    def of(cls, store: str | None, model: str, options: Mapping[str, Any]) -> Self | None:
        """None for one plain model."""
        if not (isinstance(model, str) and (route := Route.of(model, Routing.of(options)))):
            return None
        return cls(store, route, ModelOptions.of(options, stored=STORED_OPTIONS, own=SCORING_OPTIONS))

    def learn(
        self, text: Content | None = None, label: object = None, *, errors: Errors = "raise", **fields: Any
    ) -> dict[str, int]:
        """Learns one text, mail or record. `fields` are more of its fields, such as its tenant."""
        labelled = {self._options.fields.label_field: label, **fields}
        return self.learn_many([self._object(text, labelled)], errors=errors)

    def learn_many(
        self, records: Any, labels: Iterable[Any] | None = None, *, errors: Errors = "raise"
    ) -> dict[str, int]:
        """Learns record dicts or a frame. With targets, the counts are of answers.

        A bad record raises `InvalidRecord`, unless `errors="skip"`. Other records of its step, also later
        ones, stay learned, so give records ids if you will send them again.
        """
        if labels is not None:
            raise InvalidSetting("Put each label into its record, beside the fields that name its model.")
        is_strict, router, tally, before = raises_errors(errors), self._router, Tally(), 0
        for lot in self._lots(records, router.feedback):
            outcome = router.learn(lot)
            tally.add(outcome.tally)
            raise_first([(before + at, error) for at, error in outcome.rejects if is_strict])
            before += len(lot.items)
        if before >= WAITS_FROM:
            router.pool.finish()
        return tally.to_dict(may_skip=True)

    def retract(self, id: str | int, **fields: Any) -> dict[str, int]:
        """Unlearns a record, from each of its tenant's targets that has it."""
        return self.learn(id=id, retract=True, **fields)

    def tag(self, text: Content | None = None, **fields: Any) -> Prediction | Combined:
        """With targets, the result has `id`, `model`, `status`, and in `targets` a prediction for each."""
        return self.tag_many([self._object(text, fields)])[0]

    def explain(self, text: Content | None = None, **fields: Any) -> Prediction | Combined:
        """Like `tag`, with `explanation` filled in."""
        return self.tag_many([self._object(text, fields)], explain=True)[0]

    def tag_many(
        self, records: Any, *, explain: bool = False, top: int | None = None
    ) -> list[Prediction | Combined]:
        """Tags record dicts or a frame, in order."""
        check_top(top)
        router = self._router
        lots = self._lots(records, router.messages)
        return [one for lot in lots for one in router.tag(lot, top=top, explain=explain).predictions]

    def tag_frame(self, frame: Any) -> Any:
        """Returns a frame of the same kind, row for row, with the columns of `tag --output-format csv`."""
        from stream_nb.python.prediction_frames import check_frame, frame_like

        check_frame(frame)
        return frame_like(frame, RoutedColumns(self._route).table(self.tag_many(frame, top=1)))

    def models(self) -> list[dict[str, Any]]:
        """Those whose names this object's `model` could have given."""
        return list_models(self._store, self._route.pattern)

    def model_for(self, record: Mapping[str, Any], target: str | None = None) -> Classifier:
        """The one model of this record's tenant and target, for `info`, `erase` and everything else."""
        known: list[str | None] = [one.field for one in self._route.targets] or [None]
        if target not in known:
            raise WrongValue("target", f"{' or '.join(map(repr, known))}, not {shown(target)}")
        name = self._route.tenant_of(record) + (f".{target}" if target else "")
        fields = replace(self._options.fields, label_field=target or self._options.fields.label_field)
        options = replace(for_tenants(self._options), fields=fields)
        return Classifier._sharing(self._store.sibling(name), self._address, options)

    def drop(self, record: Mapping[str, Any], *, forever: bool = False) -> dict[str, Any]:
        """Deletes this record's tenant, with all its targets."""
        engine = Engine(self._store.sibling(self._route.tenant_of(record)))
        models, dropped = engine.check_droppable(forever), engine.drop(forever)
        for name in models:
            self._router.pool.forget(name)
        return dropped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pid == os.getpid():
            self._own_router.pool.__exit__()
        self._store.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._address is None:
            raise PicklingError("A routed Classifier in memory cannot be pickled. Give it a store.")
        plain = msgspec.to_builtins({"routing": self._route.routing, "options": self._options})
        return {**pickling.sealed(self._address), "model": self._route.template, **plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        route = Route(state["model"], msgspec.convert(state["routing"], Routing))
        options = msgspec.convert(state["options"], ModelOptions, strict=False)
        RoutedClassifier.__init__(self, pickling.unsealed(state), route, options)

    def __repr__(self) -> str:
        return f"<Classifier for {self._route.template!r} in {self._store.url}>"

    @property
    def _router(self) -> Router:
        if self._pid != os.getpid():  # a forked child has none of the threads
            self._own_router = Router.of(self._store, self._route, self._options, keyword)
            self._own_router.pool.start_for(self)
            self._pid = os.getpid()
        return self._own_router

    def _object(self, text: Content | None, parts: Mapping[str, Any]) -> object:
        record, given = (
            object_of(text, self._options.fields),
            {n: v for n, v in parts.items() if v is not None},
        )
        given |= self._options.fields.id_values(given.pop("id")) if "id" in given else {}
        return {**record, **given} if isinstance(record, Mapping) else record

    def _lots(self, records: Any, parser: RecordParser) -> Iterator[Lot]:
        return (Lot(items, original, parser.fields) for items, original in with_originals(records, parser))
