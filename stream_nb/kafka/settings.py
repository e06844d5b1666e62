"""What the workers are told."""

import re

import msgspec

from stream_nb.core.errors import InvalidSetting, flag
from stream_nb.core.settings import ModelOptions


class WorkerSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`batch_wait` and `until_idle` are in seconds."""

    topic: str
    group: str
    dead_letter: str
    model_options: ModelOptions = ModelOptions()
    # A learner cuts a batch into commits, and plans each while the store applies the one before.
    batch_size: int = 50_000
    batch_wait: float = 0.01
    start: str = "earliest"
    on_lost_offsets: str = "stop"
    until_idle: float | None = None
    schema_registry: str | None = None

    def __post_init__(self) -> None:
        check_topics(self._topics())

    def _topics(self) -> dict[str, str]:
        return {"topic": self.topic, "dead_letter": self.dead_letter}


class TagSettings(WorkerSettings, frozen=True, kw_only=True):
    """`self_train` is the confidence from which predictions also go to `feedback_topic`.

    With a `review_topic`, predictions that are not `ok` go there instead of to `output_topic`.
    """

    output_topic: str
    batch_size: int = 10_000
    top: int | None = None
    explain: bool = False
    keep_input: bool = False
    exactly_once: bool = False
    self_train: float | None = None
    feedback_topic: str | None = None
    review_topic: str | None = None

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
