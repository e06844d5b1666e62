"""Records from files as people save them."""

from stream_nb.files.options import FileOptions
from stream_nb.files.reader import FileBatch, RecordFile

__all__ = ["FileBatch", "FileOptions", "RecordFile"]
