"""The two workers under a route: one topic, and a model for each tenant and target."""

from contextlib import suppress
from functools import partial

from stream_nb.core.batch import Batch
from stream_nb.core.errors import StreamNBError, flag
from stream_nb.core.records import Rejects
from stream_nb.core.services import TagSettings, WorkerSettings
from stream_nb.engine.lots import Lot
from stream_nb.engine.route import Route
from stream_nb.engine.routed_tags import RoutedTags
from stream_nb.engine.router import Router
from stream_nb.formats.parsing import RecordParser
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.messages import Fetched, Incoming, header_of
from stream_nb.kafka.dead_letters import REPLAYED_FOR
from stream_nb.kafka.learn import BACKLOG, LearnWorker, ModelReader
from stream_nb.kafka.marks import Marks, TopicJournal
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.tag import TagWorker
from stream_nb.learning.committer import give_up
from stream_nb.model.state import Model
from stream_nb.monitoring import Monitoring
from stream_nb.store.protocol import Head, Store
from stream_nb.tuning.tuner import is_stale

# Each model in a batch costs as much as a hundred records, so a backlog is taken in large batches.
BATCH_SIZE = 200_000
_MOST_BYTES = 64 * 2**20  # of a whole batch
_FIRST_STEP = 200  # messages, which show how many classes the busy tenants have, and so how large answers are
_EMPTY_POLLS = 10  # after which a backlog is not waited for, such as one behind an open transaction


def _gathered(reader: Reader, with_gaps: bool, most: int) -> Fetched:
    """While there is a backlog, several fetches make one batch."""
    batch = last = reader.poll(with_gaps=with_gaps)
    size = empty_polls = 0
    while 0 < len(batch.messages) < most and reader.waiting_after(batch) >= BACKLOG:
        size += sum(len(one.value or b"") for one in last.messages)
        empty_polls = 0 if last.messages else empty_polls + 1
        if size > _MOST_BYTES or empty_polls > _EMPTY_POLLS:
            break
        # After a rebalance, a poll would go back to the stored offsets, and bring these messages again.
        last = reader.poll(most=most - len(batch.messages)) if reader.positioned else last
        if not reader.positioned:
            return Fetched([], {})
        batch = Fetched(batch.messages + last.messages, batch.ends | last.ends)
    return batch


def _lot(
    router: Router, parser: RecordParser, messages: list[Incoming], objects: list[object], items: Batch
) -> Lot:
    replayed = {at: header_of(one, REPLAYED_FOR) or b"" for at, one in enumerate(messages) if one.headers}
    models = {at: reader.partition(b"/")[0].decode(errors="replace") for at, reader in replayed.items()}
    only = {at: model for at, model in models.items() if model not in ("", router.route.template)}
    return Lot(
        items, objects.__getitem__, parser.fields, lambda at, name: header_of(messages[at], name), only
    )


class RoutedLearnWorker(LearnWorker):
    """`store` is the register's."""

    def __init__(
        self, store: Store, cluster: Cluster, monitoring: Monitoring, settings: WorkerSettings, route: Route
    ) -> None:
        super().__init__(store, cluster, monitoring.watch(store), settings, route.template)
        self._reader = ModelReader(cluster, settings, store, f"route/{route.key}")
        self._router = Router.of(
            store, route, settings.model_options, flag, monitoring, lambda error, _: self._wait(error)
        )
        self._marks, self._is_checked = Marks(self._router.tenants, self._reader, route.key), False

    def run(self) -> None:
        with self._router.pool:
            super().run()

    def _keep_up(self) -> None:
        with suppress(StreamNBError):
            self._router.visit_an_idle_model()

    def _prepare(self) -> None:
        self._router.tenants.create().featurizer.warm_up()
        self._is_checked = False

    def _poll(self, with_gaps: bool) -> Fetched:
        batch = _gathered(self._reader, with_gaps, self._settings.batch_size)
        if self._reader.positioned and not self._is_checked:
            first_offsets = partial(self._cluster.first_offsets, self._reader.topic.name)
            if not self._marks.check_all(first_offsets, self._visit):
                self._reader.rewind()
                return Fetched([], {})
            self._is_checked = True
        return batch

    def _visit(self, name: str, head: Head) -> None:
        """The last learner may have stopped before this model's refit."""
        self._recovered()
        with suppress(StreamNBError):  # it is refused when its next record comes
            if is_stale(Model(name, head)):
                self._router.pool.owe(name)

    def _work(self, batch: Fetched) -> None:
        messages, objects, items = self._unpack(batch.messages, parser := self._router.feedback)

        def send(rejects: Rejects) -> None:
            self._dead_letters.send([(messages[at], why) for at, why in rejects])

        journal = TopicJournal(self._marks, messages, send, self._recovered)
        outcome = self._router.learn(_lot(self._router, parser, messages, objects, items), journal)
        self._marks.move(batch.ends, journal.notes)  # last: every model is done up to here
        self.tally.add(outcome.tally)

    def _chores(self) -> None:
        super()._chores()
        self._marks.check_some()

    def _finish(self) -> None:
        self._marks.check_some()
        self._router.pool.finish()


class RoutedTagWorker(TagWorker):
    """`store` is the register's. No tenant is waited for."""

    def __init__(
        self, store: Store, cluster: Cluster, monitoring: Monitoring, settings: TagSettings, route: Route
    ) -> None:
        super().__init__(store, cluster, monitoring.watch(store), settings, route.template)
        self._router = Router.of(store, route, settings.model_options, flag, monitoring, give_up)

    def run(self) -> None:
        with self._router.pool:
            super().run()

    def _keep_up(self) -> None:
        """The pool does it."""

    def _check_store(self) -> Model:
        self._engine.store.ping()
        return self._router.tenants.create()

    def _poll(self, with_gaps: bool) -> Fetched:
        return _gathered(self._reader, with_gaps, self._settings.batch_size)

    def _next_step(self, waiting: int) -> int:
        return self._router.next_step(waiting if self.tagged else min(waiting, _FIRST_STEP))

    def _parser(self) -> RecordParser:
        return self._router.messages

    def _tag(self, messages: list[Incoming], objects: list[object], items: Batch) -> RoutedTags:
        lot = _lot(self._router, self._parser(), messages, objects, items)
        return self._router.tag(lot, top=self._settings.top, explain=self._settings.explain)
