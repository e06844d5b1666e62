"""The commands that use Kafka: `worker`, `publish` and `dead-letters`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import click
from click.core import ParameterSource

from stream_nb.cli.command import CommandGroup, command, input_files, opened, route_of, typed
from stream_nb.cli.console import SOME_REJECTED, answer, count, log_to_stderr, notice, print_json, progress
from stream_nb.cli.options import (
    FEATURES,
    FIELDS,
    LIMITS,
    READING,
    ROUTING,
    SCORING,
    STORED,
    Flag,
    json_option,
    listen_address,
    only,
    switch,
    takes,
    together,
)
from stream_nb.core.errors import InvalidRecord, Reason, StreamNBError
from stream_nb.core.options import Group, RawOptions, declared
from stream_nb.core.services import DriftOptions, Routing, TagSettings, WorkerSettings, check_topics
from stream_nb.core.settings import InputFields, ModelOptions

if TYPE_CHECKING:
    from stream_nb.engine.route import Route
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.dead_letters import DeadLetterTopic, Letter
    from stream_nb.kafka.worker import Worker
    from stream_nb.monitoring import Monitor, Monitoring
    from stream_nb.store.protocol import Store

S = TypeVar("S", bound=WorkerSettings)
W = TypeVar("W", bound="Worker")

log = logging.getLogger(__name__)

_kafka_flag = partial(click.option, cls=Flag, heading=Group.KAFKA.value)
_worker_flag = partial(click.option, cls=Flag, heading=Group.WORKER.value)
_cluster_options = together(
    _kafka_flag("--brokers", metavar="HOST:PORT", required=True, help="One or more, separated by commas."),
    _kafka_flag(
        "--kafka-option",
        metavar="KEY=VALUE",
        multiple=True,
        help="A kafka-python setting, for SASL, TLS, compression and so on. Repeatable.",
    ),
)
_worker_options = together(
    _cluster_options,
    _worker_flag(
        "--metrics-listen",
        metavar="HOST:PORT",
        callback=listen_address,
        help="Serve /metrics, /healthz and /readyz here.",
    ),
    _worker_flag(
        "--log-level",
        type=click.Choice(["info", "debug", "warning", "error"], case_sensitive=False),
        default="info",
        show_default=True,
        help="How much to log.",
    ),
)
_dead_letter_options = together(
    click.option(
        "--reason",
        type=click.Choice([reason for reason in get_args(Reason) if reason != "skipped"]),
        multiple=True,
        metavar="CODE",
        help="Only those with this reason, such as label_not_allowed. Repeatable.",
    ),
    _cluster_options,
    takes(only(declared(WorkerSettings), "topic", "dead_letter")),
)


def _settings(kind: type[S], role: str, options: RawOptions, model_options: ModelOptions) -> S:
    from stream_nb.kafka.routed import BATCH_SIZE

    topic, name, defaults = options["topic"], options["model"], dict[str, Any]()
    if route := route_of(options):
        # Routes that differ only in their targets must not share the topic's partitions.
        name, defaults = f"route-{route.key[:12]}", {"batch_size": BATCH_SIZE}
    defaults |= {"group": f"stream-nb.{role}.{name}.{topic}", "dead_letter": f"{topic}.dlq"}
    return kind.of(options, **defaults, model_options=model_options, names_ids=bool(options["id_field"]))


def _run(
    role: Literal["learn", "tag"],
    plain: "Callable[[Store, Cluster, Monitor, S], W]",
    routed: "Callable[[Store, Cluster, Monitoring, S, Route], W]",
    settings: S,
    options: RawOptions,
) -> W:
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.worker import collect_garbage_rarely, stopping_on_signals
    from stream_nb.monitoring import Monitoring, Probes
    from stream_nb.store import open_store
    from stream_nb.store.protocol import REGISTER

    log_to_stderr(options["log_level"])
    cluster, route = Cluster(options["brokers"], options["kafka_option"]), route_of(options)
    with ExitStack() as stack:
        store = stack.enter_context(open_store(options["store"], REGISTER if route else options["model"]))
        monitoring = Monitoring(
            role,
            DriftOptions.of(options),
            scoring=settings.model_options.scoring,
            name=options["model"],
            detail=Routing.of(options).metrics_detail,
            is_routed=bool(route),
        )
        stack.enter_context(monitoring)
        if route:
            running = routed(store, cluster, monitoring, settings, route)
        else:
            running = plain(store, cluster, monitoring.watch(store), settings)
        stack.enter_context(stopping_on_signals(running))
        if options["metrics_listen"]:
            probes = stack.enter_context(Probes(monitoring, options["metrics_listen"], running.why_not_ready))
            log.info("Metrics are at %s/metrics.", probes.url)
        collect_garbage_rarely()
        running.run()
    return running


@click.group(cls=CommandGroup)
def worker() -> None:
    """Learn from a Kafka topic, or tag one.

    Start several with the same options, and they share the topic's partitions.
    """


@worker.command(
    "learn",
    default_store=None,
    writes=True,
    examples="stream-nb worker learn --brokers localhost:9092 --topic feedback --store redis://localhost",
)
@_worker_options
@takes(declared(WorkerSettings), FIELDS, STORED, ROUTING, declared(DriftOptions), LIMITS)
def _learn(**options: Any) -> None:
    """Learn the labelled records on a topic, each exactly once.

    Creates the model if needed. Offsets are committed to the store together with the counts, so a worker may
    be killed at any moment.
    """
    from stream_nb.kafka.learn import LearnWorker
    from stream_nb.kafka.routed import RoutedLearnWorker

    settings = _settings(WorkerSettings, "learn", options, ModelOptions.of(options, stored=STORED))
    learner = _run("learn", LearnWorker, RoutedLearnWorker, settings, options)
    tally = learner.tally.to_dict(settings.model_options.fields.may_skip or learner.tally.skipped > 0)
    log.info("Stopped: %s.", ", ".join(f"{number:,} {name}" for name, number in tally.items()))


@worker.command(
    "tag",
    default_store=None,
    examples="stream-nb worker tag --brokers localhost:9092 --topic messages --output-topic tagged "
    "--store redis://localhost",
)
@_worker_options
@takes(declared(TagSettings), FIELDS, SCORING, FEATURES, ROUTING, declared(DriftOptions), LIMITS)
def _tag(**options: Any) -> None:
    """Write a prediction for every message on a topic, with the message's key and headers.

    Waits, not ready, until the model has two classes, and from then on follows what learners add.
    """
    from stream_nb.kafka.routed import RoutedTagWorker
    from stream_nb.kafka.tag import TagWorker

    if typed("feedback_topic") and options["self_train"] is None:
        raise click.UsageError("--feedback-topic needs --self-train P, the confidence from which to publish.")
    model_options = ModelOptions.of(options, stored=FEATURES, own=SCORING)
    settings = _settings(TagSettings, "tag", options, model_options)
    tagger = _run("tag", TagWorker, RoutedTagWorker, settings, options)
    log.info("Stopped: %s tagged.", count(tagger.tagged, "message"))


@command("publish", examples="stream-nb publish tickets.csv --brokers localhost:9092 --topic feedback")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@json_option
@_cluster_options
@takes(only(declared(WorkerSettings), "topic"))
@_kafka_flag(
    "--rate", metavar="N", type=click.FloatRange(0, min_open=True), help="At most N records a second."
)
@_kafka_flag(
    "--partitions",
    metavar="N",
    type=click.IntRange(1),
    help="If the topic is missing, create it with this many.  [default: the broker's]",
)
@takes(READING, only(ROUTING, "target", "multi_target"))
def publish(files: tuple[str, ...], json: bool, **options: Any) -> None:
    """Put a file's records on a Kafka topic, keyed by id.

    Records go out as JSON with the standard field names, so workers need no field options to read them.
    A weight and meta fields keep their names: give workers the same --weight-field and --meta-field. The
    meta, numeric and categorical fields that --model names go out too, and so do the fields of a route.
    """
    from stream_nb.engine.routed_files import check_columns, lot_of, routed_cells
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.publish import Publisher

    topic = options["topic"]
    check_topics({"topic": topic})
    route = route_of(options)
    fields = InputFields.of(options) if route else _fields_to_publish(options)
    cluster = Cluster(options["brokers"], options["kafka_option"])
    publisher = Publisher(cluster, topic, options["rate"], fields)
    reading = input_files(list(files), options, fields, labelled=None, meta=True)
    if route:
        check_columns(reading.files, route, feedback=False)
    with closing(cluster), closing(publisher):
        cluster.ensure(topic, options["partitions"])
        for batch in reading.batches(5000):
            further = partial(routed_cells, route, lot_of(batch)) if route else None
            for place in publisher.publish(batch.items, further if batch.is_table else batch.original):
                reading.reject(batch, place, InvalidRecord("message_too_large", f"Topic {topic} refused it."))
    result = {"published": publisher.published, "rejected": reading.rejected}
    result |= {"skipped": reading.skipped} if fields.may_skip else {}
    answer(json, result, f"Published {count(publisher.published, 'record')} to {topic}.")
    reading.finish()


def _fields_to_publish(options: RawOptions) -> InputFields:
    """A machine that publishes may have no way to the store."""
    try:
        return opened(options).fields
    except StreamNBError as error:
        notice(f"Warning: Only the fields that options name go out, since the model cannot be read. {error}")
        return InputFields.of(options)


@click.group(cls=CommandGroup)
def dead_letters() -> None:
    """Show the messages that workers rejected, or send them back."""


@contextmanager
def _opened(options: RawOptions) -> Iterator["tuple[DeadLetterTopic, Callable[[Letter], bool]]"]:
    """The dead letters of --topic, and which of them the options choose."""
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.dead_letters import DeadLetterTopic
    from stream_nb.lifecycle.tenants import as_pattern

    topic, name = options["topic"], options["dead_letter"] or f"{options['topic']}.dlq"
    check_topics({"topic": topic, "dead_letter": name})
    any_model = click.get_current_context().get_parameter_source("model") is ParameterSource.DEFAULT

    pattern = as_pattern(options["model"])

    def wanted(letter: "Letter") -> bool:
        has_reason = not options["reason"] or letter.reason in options["reason"]
        return has_reason and (any_model or letter.model is None or fnmatchcase(letter.model, pattern))

    with closing(Cluster(options["brokers"], options["kafka_option"])) as cluster:
        yield DeadLetterTopic(cluster, topic, name), wanted


@dead_letters.command(
    "list", examples="stream-nb dead-letters list --brokers localhost:9092 --topic feedback --limit 10"
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N.")
@switch("--all", "replayed_too", help="Also list those that have been replayed.")
@_dead_letter_options
def _list(limit: int | None, replayed_too: bool, **options: Any) -> None:
    """Print each rejected message of a topic as a line of JSON, with the reason.

    Without --model, it lists those of every model.
    """
    listed = 0
    with _opened(options) as (topic, wanted):
        for letter in islice(topic.letters(wanted, replayed_too), limit):
            print_json(letter.as_dict())
            listed += 1
    if not listed:
        notice(f"Found no such dead letter of topic {options['topic']}.")


@dead_letters.command(
    "replay",
    examples="stream-nb dead-letters replay --brokers localhost:9092 --topic feedback --reason unknown_id",
)
@switch("--again", help="Also send those that have been replayed before.")
@json_option
@_dead_letter_options
def _replay(again: bool, json: bool, **options: Any) -> None:
    """Send rejected messages back to their topic, under their own keys, once the cause is mended.

    Each is sent once, however often this runs, and only the workers that rejected it read it again.
    """
    with _opened(options) as (topic, wanted), progress("Replaying") as advance:
        counts = topic.replay(wanted, again, advance)
    answer(json, counts, f"Sent {count(counts['replayed'], 'message')} back to {options['topic']}.")
    if counts["too_large"]:
        notice(f"Left {count(counts['too_large'], 'dead letter')}: too large to be kept or sent whole.")
        raise click.exceptions.Exit(SOME_REJECTED)
