"""Records from files as people save them, and results as files."""

from stream_nb.files.reader import Batch, RecordFile

__all__ = ["Batch", "RecordFile"]
