"""Libraries that a plain install leaves out."""

import importlib
from typing import Any

from stream_nb.core.errors import StreamNBError


class MissingExtra(StreamNBError, ImportError):
    """Install the extra that the message names."""


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """
    >>> import_extra("no_such_library", "avro", "Reading Avro")
    Traceback (most recent call last):
    stream_nb.core.extras.MissingExtra: Reading Avro needs no_such_library. Run: pip install 'stream-nb[avro]'
    """
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtra(f"{purpose} needs {module}. Run: pip install 'stream-nb[{extra}]'") from None
