"""Learning and tagging under a route. Files, Python, HTTP and Kafka all hand their batches to this."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

from msgspec.structs import asdict, replace

from stream_nb.core import bounds
from stream_nb.core.batch import Batch, SharedTexts
from stream_nb.core.errors import (
    DamagedModel,
    InvalidRecord,
    InvalidSetting,
    SettingsMismatch,
    Skipped,
    UnknownModel,
    Wording,
)
from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Giver, Item, Record, Rejects, Withdrawal, can_start_a_model
from stream_nb.core.settings import Choices, InputFields, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.engine.pool import Member, Pool
from stream_nb.engine.route import Route, Target, by_any_spelling
from stream_nb.engine.routed_tags import RoutedTags
from stream_nb.formats.debezium import row_of
from stream_nb.formats.files.layout import NO_LABEL_FIELD
from stream_nb.formats.labels import CHANGES, DOCCANO
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.committer import Wait, wait_briefly
from stream_nb.learning.learner import Allowance, Source
from stream_nb.learning.outcome import Outcome
from stream_nb.lifecycle.tenants import Tenant, Tenants
from stream_nb.model.ledger import expires_by_age
from stream_nb.model.state import Model
from stream_nb.monitoring import Monitoring
from stream_nb.store.protocol import Store

# One model's fault, which must not stop the others.
_UNUSABLE = DamagedModel, SettingsMismatch, InvalidSetting


class Lot(NamedTuple):
    """`items` were parsed with `fields`, from the objects that `original` gives by their place.

    `header` gives a Kafka header by place and name. `only` names the one model that a place is for.
    """

    items: Batch
    original: Callable[[int], object]
    fields: InputFields
    header: Callable[[int, str], bytes | None] | None = None
    only: Mapping[int, str] = {}
    giver: Giver = Giver()
    sees: Callable[[str], bool] | None = None  # which models its sender may use
    are_cells: bool = False  # of a table, where doccano's separator needs no option

    @staticmethod
    def of(objects: Sequence[object], parser: RecordParser) -> "Lot":
        return Lot(parser.parse_many(objects), objects.__getitem__, parser.fields)


class Journal(Protocol):
    """Where a lot comes from. Each model keeps its own position in it, in its own commits."""

    def set_aside(self, rejects: Rejects) -> None:
        """Keep these safe, by their places in the lot."""

    def unread(self, engine: Engine, places: list[int]) -> tuple[list[int], Source | None]:
        """Those that the model has not passed, and what moves its position past them."""


def for_tenants(options: ModelOptions) -> ModelOptions:
    """The process's settings go to each new model. A tenant's may be changed afterwards."""
    return replace(options, stored=Choices(), initial=options.stored)


class Router:
    """Safe to share between threads. `feedback` and `messages` read objects as a new model would."""

    def __init__(
        self,
        route: Route,
        tenants: Tenants,
        pool: Pool[Any],
        options: ModelOptions,
        wording: Wording,
        monitoring: Monitoring | None = None,
    ) -> None:
        self.route, self.tenants, self.pool, self._options = route, tenants, pool, options
        self._wording, self._monitoring, self._widest = wording, monitoring, 20
        self._idle: Iterator[str] = iter(())
        self.fields = self.reading(options.fields)
        self.feedback = RecordParser(self.fields, options.limits)
        self.messages = RecordParser(self.fields, options.limits, feedback=False)

    @classmethod
    def of(
        cls,
        store: Store,
        route: Route,
        options: ModelOptions,
        wording: Wording,
        monitoring: Monitoring | None = None,
        wait: Wait = wait_briefly,
    ) -> Self:
        """With a pool of its own. A process that has `monitoring` reads a stream."""
        options, judged = for_tenants(options), Allowance()

        def member(name: str) -> Member:
            engine = Engine(
                store.sibling(name), options, wording, stream=bool(monitoring), judged=judged, wait=wait
            )
            return Member(engine, monitoring)

        pool = Pool(member, route.routing.memory_budget, monitoring)
        return cls(route, Tenants(store, wait), pool, options, wording, monitoring)

    def reading(self, fields: InputFields) -> InputFields:
        """With targets, no label is read at first: each reads its own, and sees to those that are missing."""
        fields = replace(fields, multi_label=self._options.initial.values.multi_label)
        if not self.route.targets:
            return fields
        return replace(fields, label_field=NO_LABEL_FIELD, label=None, skip_unlabelled=False)

    def next_step(self, waiting: int) -> int:
        """As many records as have answers that fit in memory together."""
        return min(waiting, bounds.rows_per_step(self._widest * max(len(self.route.targets), 1)))

    def learn(self, lot: Lot, journal: Journal | None = None) -> Outcome:
        """With targets, the tally counts each answer. Small tenants come first, so they wait least."""
        total, (groups, rejects) = Outcome(), self._split(lot)
        known = self.tenants.look_up(groups)
        self._pass_over(total, rejects, journal)
        for name, places in groups.items():
            if known[name].is_gone:
                self._pass_over(
                    total, [(at, Skipped("Its tenant has left.", option=None)) for at in places], journal
                )
                continue
            answered: set[int] = set()
            for model, target in self.route.models_of(name).items():
                own = [at for at in places if lot.only.get(at, model) == model]
                own, items = self._answers(lot, own, target) if target else (own, lot.items.taken(own))
                answered.update(own)
                if own:
                    total.add(self._learn(lot, (name, known[name]), (model, target), own, items, journal))
            self._pass_over(total, [(at, self._unanswered()) for at in places if at not in answered], journal)
        total.rejects.sort(key=lambda reject: reject[0])
        return total

    def tag(
        self,
        lot: Lot,
        *,
        top: int | None = None,
        explain: bool = False,
        keep: bool = True,
        min_confidence: MinConfidence | None = None,
    ) -> RoutedTags:
        """A tenant without a model gets the status `untrained`."""
        groups, rejects = self._split(lot)
        tags = RoutedTags(self.route, lot.items.ids, rejects, self._wording)
        self._count(rejects)
        for tenant, places in groups.items():
            for name, target in self.route.models_of(tenant).items():
                began, member, items = time.perf_counter(), self.pool.get(name), lot.items.taken(places)
                engine = member.engine
                try:
                    items = self._as_read_by(engine.current(), lot, places, items, feedback=False)
                    options: dict[str, Any] = {"min_confidence": min_confidence, "fields": lot.fields}
                    tagged = engine.tag(items, top=top, explain=explain, keep=keep, **options)
                    if keep and (monitor := member.monitor):
                        engine.report(monitor, tagged, time.perf_counter() - began)
                    self._widest = max(self._widest, len(tagged.parts[-1].ranking.classes))
                    self.pool.used(member)
                except UnknownModel:
                    self.pool.forget(name)
                    tagged = engine.without_model(
                        items, target.is_multi if target else self.fields.multi_label
                    )
                    self._count(tagged.rejects, untrained=len(items) - len(tagged.rejects))
                except _UNUSABLE as error:
                    tagged = engine.without_model([_unusable(name, error, id_) for id_ in items.ids])
                    self._count(tagged.rejects)
                tags.add(tenant, target, places, tagged)
        return tags

    def _split(self, lot: Lot) -> tuple[dict[str, list[int]], Rejects]:
        """The places of each tenant's records, the smallest group first, and of those that have no tenant."""
        groups, rejects, items = defaultdict[str, list[int]](list), Rejects(), lot.items
        for at in range(len(items)):
            try:
                if isinstance(error := items.others.get(at), InvalidRecord):
                    rejects.append((at, error))
                else:
                    header = lot.header and partial(lot.header, at)
                    tenant = self.route.tenant_of(_row(lot, at), header)
                    if lot.sees and not all(map(lot.sees, self.route.models_of(tenant))):
                        raise InvalidRecord(
                            "not_allowed", f"This token does not cover the models of {tenant!r}."
                        )
                    groups[tenant].append(at)
            except InvalidRecord as error:
                error.id = items.ids[at]
                rejects.append((at, error.with_traceback(None)))
        ordered = dict(sorted(groups.items(), key=lambda group: len(group[1])))
        items.shared = SharedTexts(items.texts[at] for places in ordered.values() for at in places)
        return ordered, rejects

    def _answers(self, lot: Lot, places: list[int], target: Target) -> tuple[list[int], Batch]:
        """Those that answer the target, with its label. A retraction answers all."""
        separator = lot.fields.label_separator or (DOCCANO if lot.are_cells else None)
        fields = replace(lot.fields, label_field=target.field, multi_label=target.is_multi)
        fields = replace(fields, label_separator=separator if target.is_multi else None)
        parser, found = RecordParser(fields, self._options.limits), dict[int, Item]()
        for at in places:
            record, row = copy(lot.items[at]), _row(lot, at)
            assert isinstance(record, Record)
            try:
                parser.label(record, self._answer_in(row, target))
            except ValueError as error:
                found[at] = (
                    error if isinstance(error, InvalidRecord) else InvalidRecord("invalid_field", str(error))
                )
                found[at].id = record.id
                continue
            if record.retract or record.label is not None:
                found[at] = Withdrawal(**asdict(record)) if record.retract else record
        items = Batch.of(list(found.values()))
        items.shared = lot.items.shared
        return list(found), items

    def _answer_in(self, row: Mapping[str, Any], target: Target) -> dict[str, Any]:
        """With several multi-targets, a change names its own: {"add_labels": {"tags": [...]}}."""
        answer = (
            {**row, target.field: by_any_spelling(row, target.field)} if target.field.isidentifier() else {}
        )
        answer |= row
        for name in CHANGES:
            if isinstance(change := answer.pop(name, None), Mapping):
                answer[name] = change.get(target.field)
            elif change and target.is_multi:
                if sum(one.is_multi for one in self.route.targets) > 1:
                    raise InvalidRecord(
                        "invalid_field", f"{name} must hold a list under each target's name.", name
                    )
                answer[name] = change
        return answer

    def _unanswered(self) -> InvalidRecord:
        if self._options.fields.skip_unlabelled:
            return Skipped("The record has no label.", "label", "skip_unlabelled")
        fields = " or ".join(one.field for one in self.route.targets)
        return InvalidRecord("missing_label", f"The record has no {fields or 'label'}.", "label")

    def _learn(
        self,
        lot: Lot,
        tenant: tuple[str, Tenant],
        model: tuple[str, Target | None],
        places: list[int],
        items: Batch,
        journal: Journal | None,
    ) -> Outcome:
        began, name, outcome = time.perf_counter(), model[0], Outcome()
        try:
            for is_retry in False, True:
                with suppress(*[UnknownModel] * (not is_retry)):  # it was dropped, or the store has lost it
                    member = self.pool.get(name)
                    if not self._admit(member, tenant, model[1], items):
                        outcome.tally.skipped = len(places)
                        return outcome
                    return self._learn_in(member, lot, places, items, journal, began)
        except InvalidRecord as error:
            if error.reason != "max_models":
                raise
            rejects = [(at, _refused(copy(error), name, lot.items.ids[at])) for at in places]
        except _UNUSABLE as error:
            rejects = [(at, _unusable(name, error, lot.items.ids[at])) for at in places]
        self._pass_over(outcome, rejects, journal)
        return outcome

    def _admit(self, member: Member, tenant: tuple[str, Tenant], target: Target | None, items: Batch) -> bool:
        """Makes the model if these are its first labels. False if its tenant has just left for good."""
        engine, (name, entry), most = member.engine, tenant, self.route.routing.max_models
        exists = engine.exists
        if (exists and engine.name in entry.models) or not (exists or any(map(can_start_a_model, items))):
            return True
        if not self.tenants.admit(name, engine.name, most):
            return False
        kind = Choices.of({"multi_label": target.is_multi} if target else {})
        engine.create(self._options.initial.but(kind))
        if is_gone := any(one.is_gone for one in self.tenants.look_up([name, engine.name]).values()):
            engine.store.drop()  # it left between the two steps
        return not is_gone

    def _learn_in(
        self, member: Member, lot: Lot, places: list[int], items: Batch, journal: Journal | None, began: float
    ) -> Outcome:
        engine, unread, source = member.engine, places, None
        if journal:
            unread, source = journal.unread(engine, places)
            kept = set(unread)
            items = items.taken([index for index, at in enumerate(places) if at in kept])
        if not unread:
            return Outcome()
        model = engine.model if journal else engine.refresh()
        items = self._as_read_by(model, lot, unread, items, feedback=True).signed(lot.giver)
        outcome = engine.learn(items, source, lot.fields)
        outcome.rejects = [
            (unread[index], _refused(why, engine.name, why.id)) for index, why in outcome.rejects
        ]
        if not engine.exists:
            self._count(outcome.rejects)
        else:
            if monitor := member.monitor:
                monitor.learned(outcome, time.perf_counter() - began, engine.model)
            self.pool.used(member)
        return outcome

    def _as_read_by(
        self, model: Model, lot: Lot, places: Sequence[int], items: Batch, feedback: bool
    ) -> Batch:
        """With the meta, numeric and categorical fields that this one model stores."""
        names = model.meta.fields
        fields = lot.fields.with_stored(names.meta, names.numeric, names.categorical, model.vocabulary > 0)
        if fields.optional == lot.fields.optional:
            return items
        plain = replace(fields, only=(), skip_unlabelled=False, envelope=None, no_ids=True)
        parser, items = RecordParser(plain, self._options.limits, feedback=False), items[:]
        for index, at in enumerate(places):
            if isinstance(own := items[index], Record) and (
                own.has_content or not feedback or own.label is not None
            ):
                read = parser.parse(_row(lot, at))
                if isinstance(read, Record):
                    features = (
                        {"numeric": read.numeric, "categorical": read.categorical} if own.has_content else {}
                    )
                    read = replace(own, meta=read.meta, **features)
                items[index] = read
        return items

    def _pass_over(self, total: Outcome, rejects: Rejects, journal: Journal | None) -> None:
        """For records that no model's commit counts."""
        refused = [reject for reject in rejects if not isinstance(reject[1], Skipped)]
        if journal and refused:
            journal.set_aside(refused)
        total.rejects += refused
        total.tally.rejected += len(refused)
        total.tally.skipped += len(rejects) - len(refused)
        self._count(rejects)

    def _count(self, rejects: Rejects, untrained: int = 0) -> None:
        if self._monitoring and (rejects or untrained):
            self._monitoring.count_unrouted([error.reason for _, error in rejects], untrained)

    def visit_an_idle_model(self) -> None:
        """Where records expire by age, call this about once a second, so that silent tenants' do too."""
        if expires_by_age(self._options.initial.values):
            if (name := next(self._idle, None)) is None:
                self._idle = self.tenants.models()
            else:
                self.pool.owe(name)


class Positions:
    """A `Source` for one model's share of a lot. `reached` gives the positions that follow some places."""

    def __init__(
        self,
        model: str,
        places: list[int],
        journal: Journal,
        stored: Mapping[str, bytes | None],
        reached: Callable[[list[int]], Mapping[str, bytes]] | None,
        done: Callable[[Mapping[str, bytes]], object] = len,
    ) -> None:
        self._model, self._places, self._journal, self._stored = model, places, journal, dict(stored)
        self._reached, self._done, self._sent = reached, done, set[int]()

    def set_aside(self, rejects: Rejects) -> None:
        new = [
            (self._places[at], _refused(why, self._model, why.id))
            for at, why in rejects
            if at not in self._sent
        ]
        self._journal.set_aside(new)
        self._sent.update(at for at, _ in rejects)

    def moves(self, start: int, stop: int) -> Mapping[str, tuple[bytes | None, bytes]]:
        reached = self._reached(self._places[start:stop]) if self._reached else {}
        return {name: (self._stored[name], value) for name, value in reached.items()}

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        if self._reached:
            self._stored |= (reached := self._reached(self._places[start:stop]))
            self._done(reached)


def _row(lot: Lot, at: int) -> Mapping[str, Any]:
    obj = row_of(lot.original(at)) if lot.fields.has_events else lot.original(at)
    return obj if isinstance(obj, Mapping) else {}


def _unusable(model: str, cause: Exception, record_id: str | int | None) -> InvalidRecord:
    return _refused(
        InvalidRecord("unusable_model", f"Model {model!r} cannot be used: {cause}"), model, record_id
    )


def _refused(error: InvalidRecord, model: str, record_id: str | int | None) -> InvalidRecord:
    error.model, error.id = model, record_id
    return error
