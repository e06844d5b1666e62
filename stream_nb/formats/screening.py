"""What happens to an object before it is parsed: it is taken out of its envelope, or passed over."""

from collections.abc import Callable

from stream_nb.core.settings import InputFields
from stream_nb.formats.debezium import ChangeEvents
from stream_nb.formats.rules import Rules

# Gives the object to parse, or the `InvalidRecord` or `Skipped` that takes its place.
Screen = Callable[[object], object]


def screen_for(fields: InputFields, feedback: bool) -> Screen | None:
    """None where the options ask for nothing of the kind."""
    if fields.envelope:
        return ChangeEvents(fields, feedback).screened
    return Rules(fields, feedback).screened if fields.only or (fields.skip_unlabelled and feedback) else None
