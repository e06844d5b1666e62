"""The ids that a topic has had, by which a re-created topic is told from the one that was being read."""

from typing import Self

import msgspec

from stream_nb.kafka.client.messages import Offsets, Topic


class TopicHistory(dict[str, Offsets]):
    """Each key under which a topic's offsets have been stored, with the offsets at which reading began.

    A key is the topic's id, or its name if it was first read without an id. Once the id of such a topic is
    seen, an empty entry "NAME=ID" records it, and the offsets stay under the name.

    >>> history = TopicHistory({"feedback": {0: 0}})
    >>> history.learn_id(Topic("feedback", "a1", range(1)))
    True
    >>> [history.key_of(Topic("feedback", id_, range(1))) for id_ in ("a1", None, "b2")]
    ['feedback', 'feedback', None]
    """

    @classmethod
    def decode(cls, stored: bytes | None) -> Self:
        return cls(msgspec.json.decode(stored or b"{}", type=dict[str, Offsets]))

    def encode(self) -> bytes:
        return msgspec.json.encode(dict(self))

    @property
    def last_id(self) -> str:
        return list(self)[-1].rpartition("=")[2]

    def key_of(self, topic: Topic) -> str | None:
        """None for a topic that has not been read. One that shows no id is taken for the latest."""
        if topic.id is not None:
            if topic.id in self:
                return topic.id
            return topic.name if f"{topic.name}={topic.id}" in self else None
        if topic.name in self and not any("=" in entry for entry in self):
            return topic.name
        return list(self)[-1].partition("=")[0] if self else None

    def learn_id(self, topic: Topic) -> bool:
        """Records the id of a topic that was last read without one. False if that is not the case."""
        if list(self)[-1:] != [topic.name]:
            return False
        self[f"{topic.name}={topic.id}"] = {}
        return True

    def means(self, key: str, topic: Topic) -> bool:
        """Whether an offset that was committed with `key` belongs to the topic as it is now."""
        if key in (topic.id, self.key_of(topic)):
            return True
        # The history may be younger than the offset, if the model was replaced.
        return key not in self and (topic.id is None or key == topic.name)
