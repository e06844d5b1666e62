"""What a file is read with."""

import msgspec

from stream_nb.settings import InputFields, Limits


class FileOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How files are read. What is None is worked out from each file."""

    fields: InputFields = InputFields()
    limits: Limits = Limits()
    format: str | None = None
    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()  # names for a table that has no header
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
