"""Moved to `fetch`."""

from stream_nb.scoring.fetch import Lookup as Lookup
