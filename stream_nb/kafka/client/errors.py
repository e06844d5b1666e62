"""kafka-python's errors in this project's terms, named for the reaction that they call for."""

import re

from kafka import errors

from stream_nb.core.errors import StreamNBError
from stream_nb.kafka.client.messages import Offsets

# The errors that waiting does not mend, each with what does.
REMEDIES = {
    errors.SaslAuthenticationFailedError: "Check the sasl_ settings in --kafka-option.",
    errors.UnsupportedSaslMechanismError: "Choose another --kafka-option sasl_mechanism.",
    errors.AuthorizationError: "Grant this client access to it.",
    errors.InvalidTopicError: "Choose another topic name.",
    errors.FencedInstanceIdError: "Give each worker its own --kafka-option group_instance_id.",
    errors.InvalidSessionTimeoutError: "Set a --kafka-option session_timeout_ms that the broker allows.",
    errors.InvalidTransactionTimeoutError: "Lower --kafka-option transaction_timeout_ms.",
    errors.PolicyViolationError: "Create the topic yourself.",
    errors.InvalidReplicationFactorError: "Create the topic yourself.",
    errors.InvalidRecordError: "A compacted topic takes only messages with a key.",
    errors.UnsupportedVersionError: "Use Kafka 2.8 or later.",
}
_REBALANCED = (
    errors.CommitFailedError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
    errors.UnknownMemberIdError,
)


class KafkaUnavailable(StreamNBError):
    """Pause, and go on from the last confirmed offsets."""


class Rebalanced(KafkaUnavailable):
    """Rejoin the group, which may have given this member's partitions to another."""


class TopicChanged(KafkaUnavailable):
    """Drop the consumer: what it has fetched may be from a deleted topic of the same name."""


class LogTruncated(KafkaUnavailable):
    """Report a loss: the new leaders of `partitions` lack messages that were read.

    `ends` says where their logs part from what was read, as far as that is known.
    """

    def __init__(self, partitions: list[int], ends: Offsets) -> None:
        super().__init__(f"a new leader of partition(s) {partitions} lacks some that were already read")
        self.ends = ends


def translate(error: Exception, brokers: str) -> StreamNBError:
    # Some errors quote a whole request and response, and some say their own name twice.
    cause = str(error).partition(": Request '")[0][:300].rstrip(".")
    cause = re.sub(r"(\w+: )\1", r"\1", cause)
    for kind, remedy in REMEDIES.items():
        if isinstance(error, kind):
            return StreamNBError(f"Kafka refused: {cause}. {remedy}")
    reaction = Rebalanced if isinstance(error, _REBALANCED) else KafkaUnavailable
    return reaction(f"Kafka at {brokers} is not available ({cause}).")
