"""Records from files as people save them."""

from stream_nb.formats.files.folders import files_at
from stream_nb.formats.files.reader import FileBatch, RecordFile

__all__ = ["FileBatch", "RecordFile", "files_at"]
