"""`worker learn`, `worker tag` and `publish`."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import click

from stream_nb.cli.command import command, typed
from stream_nb.cli.console import count, log_to_stderr, print_json, say
from stream_nb.cli.drift import drift_options
from stream_nb.cli.kafka_options import kafka_options, option, worker_options
from stream_nb.cli.options import (
    feature_options,
    feedback_options,
    file_options,
    input_options,
    json_option,
    limit_options,
    scoring_options,
)
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.settings import (
    FEATURE_OPTIONS,
    SCORING_OPTIONS,
    STORED_OPTIONS,
    InputFields,
    ModelOptions,
    RawOptions,
    given,
)

if TYPE_CHECKING:
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.settings import WorkerSettings
    from stream_nb.kafka.worker import Worker
    from stream_nb.monitoring import Monitor
    from stream_nb.store.protocol import Store

S = TypeVar("S", bound="WorkerSettings")
W = TypeVar("W", bound="Worker")

log = logging.getLogger(__name__)


def _settings(kind: type[S], role: str, options: RawOptions, model_options: ModelOptions) -> S:
    topic = options["topic"]
    defaults = {"group": f"stream-nb.{role}.{options['model']}.{topic}", "dead_letter": f"{topic}.dlq"}
    fields: dict[str, Any] = defaults | given(options, kind.__struct_fields__)
    return kind(**fields, model_options=model_options)


def _run(
    role: Literal["learn", "tag"],
    kind: "Callable[[Store, Cluster, Monitor, S], W]",
    settings: S,
    options: RawOptions,
) -> W:
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.signals import stopping_on_signals
    from stream_nb.kafka.worker import collect_garbage_rarely
    from stream_nb.monitoring import DriftOptions, Monitoring, Probes
    from stream_nb.store import open_store

    log_to_stderr(options["log_level"])
    cluster = Cluster(options["brokers"], options["kafka_option"])
    with ExitStack() as stack:
        store = stack.enter_context(open_store(options["store"], options["model"]))
        own = settings.model_options.scoring
        monitoring = stack.enter_context(Monitoring(role, DriftOptions.of(options), scoring=own))
        running = kind(store, cluster, monitoring.watch(store), settings)
        stack.enter_context(stopping_on_signals(running))
        if options["metrics_listen"]:
            probes = stack.enter_context(Probes(monitoring, options["metrics_listen"], running.why_not_ready))
            log.info("Metrics are at %s/metrics.", probes.url)
        collect_garbage_rarely()
        running.run()
    return running


@click.group()
def worker() -> None:
    """Learn from a Kafka topic, or tag one.

    Start several with the same options, and they share the topic's partitions.
    """


@command(
    "learn",
    default_store=None,
    writes=True,
    examples="stream-nb worker learn --brokers localhost:9092 --topic feedback --store redis://localhost",
)
@worker_options
@input_options
@feature_options
@feedback_options
@scoring_options
@drift_options
@limit_options
def _learn(**options: Any) -> None:
    """Learn the labelled records on a topic, each exactly once.

    Creates the model if needed. Offsets are committed to the store together with the counts, so a worker may
    be killed at any moment.
    """
    from stream_nb.kafka.learn import LearnWorker
    from stream_nb.kafka.settings import WorkerSettings

    settings = _settings(WorkerSettings, "learn", options, ModelOptions.of(options, stored=STORED_OPTIONS))
    fields = settings.model_options.fields
    tally = _run("learn", LearnWorker, settings, options).tally.to_dict(fields.may_skip)
    log.info("Stopped: %s.", ", ".join(f"{number:,} {name}" for name, number in tally.items()))


@command(
    "tag",
    default_store=None,
    examples="stream-nb worker tag --brokers localhost:9092 --topic messages --output-topic tagged "
    "--store redis://localhost",
)
@worker_options
@option("Output", "--output-topic", "NAME", "Where predictions go.", required=True)
@option("Output", "--review-topic", "NAME", "Where predictions go instead if their status is not ok.")
@option("Output", "--top", "K", "Keep only the K highest probabilities.", type=click.IntRange(1))
@option("Output", "--explain", None, "Add the features behind each prediction.", is_flag=True)
@option("Output", "--keep-input", None, "Add the original record, as `input`.", is_flag=True)
@option("Output", "--exactly-once", None, "Write output and offsets in one Kafka transaction.", is_flag=True)
@option(
    *("Output", "--self-train", "P"),
    "Also publish predictions at least this confident to --feedback-topic, as automatic labels.",
    type=click.FloatRange(0, 1, min_open=True),
)
@option("Output", "--feedback-topic", "NAME", "Where --self-train publishes.")
@input_options
@scoring_options
@feature_options
@drift_options
@limit_options
def _tag(**options: Any) -> None:
    """Write a prediction for every message on a topic, with the message's key and headers.

    Waits, not ready, until the model has two classes, and from then on follows what learners add.
    """
    from stream_nb.kafka.settings import TagSettings
    from stream_nb.kafka.tag import TagWorker

    if typed("feedback_topic") and options["self_train"] is None:
        raise click.UsageError("--feedback-topic needs --self-train P, the confidence from which to publish.")
    model_options = ModelOptions.of(options, stored=FEATURE_OPTIONS, own=SCORING_OPTIONS)
    settings = _settings(TagSettings, "tag", options, model_options)
    log.info("Stopped: %s tagged.", count(_run("tag", TagWorker, settings, options).tagged, "message"))


worker.add_command(_learn)
worker.add_command(_tag)


@command("publish", examples="stream-nb publish tickets.csv --brokers localhost:9092 --topic feedback")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@json_option
@kafka_options
@option(
    "Kafka", "--rate", "N", "Publish at most N records a second.", type=click.FloatRange(0, min_open=True)
)
@option(
    *("Kafka", "--partitions", "N"),
    "If the topic is missing, create it with this many.  [default: the broker's]",
    type=click.IntRange(1),
)
@input_options
@file_options
@limit_options
def publish(files: tuple[str, ...], json: bool, **options: Any) -> None:
    """Put a file's records on a Kafka topic, keyed by id.

    Records go out as JSON with the standard field names, so workers need no field options to read them.
    A weight and meta fields keep their names: give workers the same --weight-field and --meta-field.
    """
    from stream_nb.cli.reading import InputFiles
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.publish import Publisher, check_meta_fields
    from stream_nb.kafka.settings import check_topics

    topic, rate = options["topic"], options["rate"]
    check_topics({"topic": topic})
    check_meta_fields(InputFields.of(options))
    cluster = Cluster(options["brokers"], options["kafka_option"])
    publisher = Publisher(
        cluster, topic, rate, weight_field=options["weight_field"], as_given=bool(options["envelope"])
    )
    with (
        InputFiles(list(files), options, labelled=None) as reading,
        closing(cluster),
        closing(publisher),
    ):
        cluster.ensure(topic, options["partitions"])
        for batch in reading.batches(5000):
            for place in publisher.publish(batch.items, None if batch.is_table else batch.original):
                reading.reject(batch, place, InvalidRecord("message_too_large", f"Topic {topic} refused it."))
    if json:
        skipped = {"skipped": reading.skipped} if InputFields.of(options).may_skip else {}
        print_json({"published": publisher.published, "rejected": reading.rejected, **skipped})
    else:
        say(f"Published {count(publisher.published, 'record')} to {topic}.")
    reading.finish()
