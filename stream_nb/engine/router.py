"""Learning and tagging under a route. Files, Python, HTTP and Kafka all hand their batches to this."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import accumulate, groupby
from typing import Any, Self

from msgspec.structs import replace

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
from stream_nb.core.records import Record, Rejects, can_start_a_model
from stream_nb.core.settings import Choices, InputFields, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.engine.lots import Journal, Lot, refused
from stream_nb.engine.pool import Member, Pool
from stream_nb.engine.route import Route, Target
from stream_nb.engine.routed_tags import RoutedTags
from stream_nb.engine.targets import answers_to
from stream_nb.formats.files.layout import NO_LABEL_FIELD
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.committer import Wait, wait_briefly
from stream_nb.learning.learner import Allowance
from stream_nb.learning.outcome import Outcome
from stream_nb.lifecycle.tenants import Tenant, Tenants
from stream_nb.model.ledger import expires_by_age
from stream_nb.model.state import Model
from stream_nb.monitoring import Monitoring
from stream_nb.store.protocol import Store

# One model's fault, which must not stop the others.
_UNUSABLE = DamagedModel, SettingsMismatch, InvalidSetting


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
        self._wording, self._monitoring, self._widest = wording, monitoring, 10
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
        for name, places in _sharing_texts(lot.items, groups):
            if known[name].is_gone:
                self._pass_over(
                    total, [(at, Skipped("Its tenant has left.", option=None)) for at in places], journal
                )
                continue
            answered: set[int] = set()
            for model, target in self.route.models_of(name).items():
                own = [at for at in places if lot.only.get(at, model) == model]
                own, items = (
                    answers_to(target, self.route, lot, own, self._options.limits)
                    if target
                    else (own, lot.items.taken(own))
                )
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
        # The largest come first, so that the others reuse the memory that those take for a moment.
        for tenant, places in _sharing_texts(lot.items, dict(reversed(groups.items()))):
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
                tagged.keep_only_answers()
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
                    tenant = self.route.tenant_of(lot.row(at), header)
                    if lot.sees and not all(map(lot.sees, self.route.models_of(tenant))):
                        raise InvalidRecord(
                            "not_allowed", f"This token does not cover the models of {tenant!r}."
                        )
                    groups[tenant].append(at)
            except InvalidRecord as error:
                error.id = items.ids[at]
                rejects.append((at, error.with_traceback(None)))
        return dict(sorted(groups.items(), key=lambda group: len(group[1]))), rejects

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

        def attempt() -> Outcome:
            if self._admit(member := self.pool.get(name), tenant, model[1], items):
                return self._learn_in(member, lot, places, items, journal, began)
            outcome.tally.skipped = len(places)
            return outcome

        try:
            with suppress(UnknownModel):  # it was dropped, or the store has lost it
                return attempt()
            return attempt()
        except InvalidRecord as error:
            if error.reason != "max_models":
                raise
            rejects = [(at, refused(copy(error), name, lot.items.ids[at])) for at in places]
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
            (unread[index], refused(why, engine.name, why.id)) for index, why in outcome.rejects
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
                read = parser.parse(lot.row(at))
                if isinstance(read, Record):
                    features = (
                        {"numeric": read.numeric, "categorical": read.categorical} if own.has_content else {}
                    )
                    read = replace(own, meta=read.meta, **features)
                items[index] = read
        return items

    def _pass_over(self, total: Outcome, rejects: Rejects, journal: Journal | None) -> None:
        """For records that no model's commit counts."""
        bad = [reject for reject in rejects if not isinstance(reject[1], Skipped)]
        if journal and bad:
            journal.set_aside(bad)
        total.rejects += bad
        total.tally.rejected += len(bad)
        total.tally.skipped += len(rejects) - len(bad)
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


def _sharing_texts(items: Batch, groups: dict[str, list[int]]) -> Iterator[tuple[str, list[int]]]:
    """The groups in order. Small ones are tokenized together, and no tokens outlast their groups."""
    ends = dict(zip(groups, accumulate(map(len, groups.values())), strict=True))
    for _, names in groupby(groups, lambda name: ends[name] // SharedTexts.AT_ONCE):
        some = {name: groups[name] for name in names}
        items.shared = SharedTexts(items.texts[at] for places in some.values() for at in places)
        yield from some.items()
    items.shared = None


def _unusable(model: str, cause: Exception, record_id: str | int | None) -> InvalidRecord:
    return refused(
        InvalidRecord("unusable_model", f"Model {model!r} cannot be used: {cause}"), model, record_id
    )
