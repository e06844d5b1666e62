"""The options of workers and servers, each declared once. `options` says how."""

import math
import re
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self

from stream_nb.core.errors import InvalidSetting, flag
from stream_nb.core.option_values import (
    number_within,
    one_of,
    read_names,
    read_switch,
    read_whole,
    seconds,
    whole_within,
)
from stream_nb.core.options import Group, Option, Options, RawOptions, declared
from stream_nb.core.settings import FEATURE_OPTIONS, FEEDBACK_OPTIONS, SCORING_OPTIONS, ModelOptions

_drift = partial(Option, Group.DRIFT, shape="N")
_worker = partial(Option, Group.WORKER)
_output = partial(Option, Group.OUTPUT, shape="NAME")
_request = partial(Option, Group.SERVER, read=read_whole, shape="N")
_routing = partial(Option, Group.ROUTING, read=read_whole, shape="N", page="serve-tenants.md")
_target = partial(_routing, read=read_names, shape="FIELD", repeatable=True)
_window = partial(_drift, "Messages in the window that is tested.", usual="500")
_BatchSize = Annotated[int, _worker("The most messages in a batch.", read_whole, "N")]


def _read_wait(value: Any) -> float:
    with suppress(ValueError):
        if (wait := seconds(value)) <= 5:
            return wait
    raise ValueError("a duration of up to 5s, such as 20ms")


class DriftOptions(Options, frozen=True, rename=lambda name: f"drift_{name}"):
    """What one process is given, the model's other processes adopt. None is adopted from the store."""

    # A live window is stored with the model, and rewritten each second.
    window: Annotated[int | None, _window(whole_within(1, 20_000))] = None
    baseline: Annotated[
        int | None,
        _drift(
            "Messages in the reference.", whole_within(30, 10**9), usual="10 windows, or 2 for the error rate"
        ),
    ] = None
    effect: Annotated[
        float | None,
        _drift(
            "The least change worth an alarm; 0.15 is from 1% to 3%, or 50% to 57%.",
            number_within(0.01, 3),
            shape="H",
            usual="0.15",
        ),
    ] = None


class FileDriftOptions(DriftOptions, frozen=True):
    """For records that are at hand, whose reference is all that the user gives as one."""

    window: Annotated[int | None, _window(whole_within(1, 1_000_000))] = None
    baseline: None = None


class Routing(Options, frozen=True):
    """For a process that serves many models. `engine.route` says how --model picks one."""

    target: Annotated[
        tuple[str, ...], _target("Ask for this label field, in a model NAME.FIELD of its own.")
    ] = ()
    multi_target: Annotated[tuple[str, ...], _target("Likewise, for a field with several labels.")] = ()
    max_models: Annotated[int, _routing("The most models that routes may make in the store.")] = 100_000
    memory_budget: Annotated[int, _routing("The megabytes that open models may take.", shape="MB")] = 200
    metrics_detail: Annotated[
        str | None,
        _routing(
            "How finely metrics are split.",
            read=one_of("total", "model", "class"),
            usual="class, or a few models if there are many",
        ),
    ] = None


# For a process that exports no metrics.
FILE_ROUTING = {name: option for name, option in declared(Routing).items() if name != "metrics_detail"}


class ServerOptions(Options, frozen=True, kw_only=True):
    model: ModelOptions = ModelOptions()
    drift: DriftOptions = DriftOptions()
    routing: Routing = Routing()
    max_request_bytes: Annotated[int, _request("Bytes in a request.")] = 16 * 2**20
    # The byte limit alone would admit five million empty records, and an answer is far larger than "{}".
    max_request_records: Annotated[int, _request("Records in a request.")] = 200_000

    @classmethod
    def of(cls, options: RawOptions, **others: Any) -> Self:
        model = ModelOptions.of(options, stored=FEATURE_OPTIONS + FEEDBACK_OPTIONS, own=SCORING_OPTIONS)
        return super().of(
            options, model=model, drift=DriftOptions.of(options), routing=Routing.of(options), **others
        )


class WorkerSettings(Options, frozen=True, kw_only=True):
    """`batch_wait` and `until_idle` are in seconds."""

    topic: Annotated[str, Option(Group.KAFKA, "The topic that holds the records.", str, "NAME")]
    group: Annotated[str, _worker("The consumer group.", str, "NAME", "stream-nb.ROLE.MODEL.TOPIC")]
    dead_letter: Annotated[str, _worker("Where rejected messages go.", str, "TOPIC", "TOPIC.dlq")]
    model_options: ModelOptions = ModelOptions()
    names_ids: bool = False  # whether --id-field was given
    # A learner cuts a batch into commits, and plans each while the store applies the one before.
    batch_size: _BatchSize = 50_000
    batch_wait: Annotated[
        float, _worker("How long a batch may take to fill.", _read_wait, "DURATION", "10ms")
    ] = 0.01
    start: Annotated[
        str, _worker("Where to begin on a topic that was never read.", one_of("earliest", "latest"))
    ] = "earliest"
    on_lost_offsets: Annotated[
        str,
        _worker(
            "What to do when unread messages or a tagger's offsets are gone, or the topic was re-created.",
            one_of("stop", "continue"),
        ),
    ] = "stop"
    until_idle: Annotated[
        float | None,
        _worker("Exit once caught up and idle this long.", number_within(0, math.inf), "SECONDS"),
    ] = None
    schema_registry: Annotated[
        str | None,
        _worker(
            "Read Avro and JSON that this registry describes: http[s]://[USER:PASSWORD@]HOST:PORT.",
            shape="URL",
            page="kafka.md#avro-and-a-schema-registry",
        ),
    ] = None

    def __post_init__(self) -> None:
        check_topics(self._topics())

    def _topics(self) -> dict[str, str]:
        return {"topic": self.topic, "dead_letter": self.dead_letter}


class TagSettings(WorkerSettings, frozen=True, kw_only=True):
    output_topic: Annotated[str, _output("Where predictions go.")]
    batch_size: _BatchSize = 10_000
    review_topic: Annotated[str | None, _output("Where they go instead if their status is not ok.")] = None
    top: Annotated[int | None, _output("Give only the K likeliest classes.", read_whole, shape="K")] = None
    explain: Annotated[bool, _output("Add the features that put the winner ahead.", read_switch)] = False
    keep_input: Annotated[bool, _output("Add the original record, as `input`.", read_switch)] = False
    exactly_once: Annotated[bool, _output("Write output and offsets in one transaction.", read_switch)] = (
        False
    )
    self_train: Annotated[
        float | None,
        _output(
            "Also publish predictions at least this confident to --feedback-topic, as automatic labels.",
            number_within(1e-9, 1),
            shape="P",
        ),
    ] = None
    feedback_topic: Annotated[str | None, _output("Where --self-train publishes.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.self_train is not None and not self.feedback_topic:
            raise InvalidSetting("--self-train needs --feedback-topic, the topic that a learner reads.")

    def _topics(self) -> dict[str, str]:
        outputs = {name: getattr(self, name) for name in ("output_topic", "feedback_topic", "review_topic")}
        return super()._topics() | {name: topic for name, topic in outputs.items() if topic is not None}


def check_topics(topics: dict[str, str]) -> None:
    """Each option must name a legal topic of its own: a worker that reads its own output never ends."""
    seen: dict[str, str] = {}
    for option, topic in topics.items():
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or topic in (".", ".."):
            raise InvalidSetting(
                f"{flag(option)} takes up to 249 letters, digits, '.', '_' and '-', not {topic!r}."
            )
        if seen.setdefault(topic, option) != option:
            raise InvalidSetting(
                f"{flag(seen[topic])} and {flag(option)} are both {topic!r}. Use two topics."
            )
