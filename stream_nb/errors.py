"""An error's type says how to react, and its text says how to mend."""


class StreamNBError(Exception):
    """Stop and show the message."""


class InvalidRecord(StreamNBError, ValueError):
    """Set this record aside and carry on.

    `reason` is a short code from a fixed set, fit for a metric label. `field` names the field at fault.
    """

    def __init__(self, reason: str, message: str, field: str | None = None) -> None:
        super().__init__(reason, message, field)
        self.reason = reason
        self.message = message
        self.field = field
        self.id: str | int | None = None  # the record's, where it has a usable one

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class InvalidSetting(StreamNBError, ValueError):
    """Correct the option; nothing was changed."""


class SettingsMismatch(StreamNBError):
    """The options contradict the stored model; nothing was changed."""


class UnknownModel(StreamNBError):
    """Check the name, or wait for a learner to create the model."""


class StoreUnavailable(StreamNBError):
    """Pause and retry; nothing may be acknowledged."""


class StoreFull(StoreUnavailable):
    """Pause and retry once memory has been freed."""


class PositionMoved(StreamNBError):
    """Go to the stored positions and read on from there; this commit changed nothing."""
