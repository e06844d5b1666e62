"""What both workers are told."""

import re
from typing import Any, Self

import msgspec

from stream_nb.errors import InvalidSetting, flag
from stream_nb.settings import RawOptions, given


class WorkerSettings(msgspec.Struct, frozen=True):
    """`batch_wait` and `until_idle` are in seconds."""

    topic: str
    group: str
    dead_letter: str
    batch_size: int
    start: str = "earliest"
    on_lost_offsets: str = "stop"
    until_idle: float | None = None
    batch_wait: float = 0.01

    @classmethod
    def of(cls, role: str, options: RawOptions) -> Self:
        topic = options["topic"]
        defaults = {
            "group": f"stream-nb.{role}.{options['model']}.{topic}",
            "dead_letter": f"{topic}.dlq",
            # A learner cuts a batch into commits, and plans each while the store applies the one before.
            "batch_size": 50_000 if role == "learn" else 10_000,
        }
        fields: dict[str, Any] = defaults | given(options, cls.__struct_fields__)
        check_topics(given({**options, **fields}, ["topic", "dead_letter", "output_topic", "feedback_topic"]))
        return cls(**fields)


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
