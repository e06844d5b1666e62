"""Records from files as people save them."""

from stream_nb.formats.files.reader import FileBatch, RecordFile, files_at

__all__ = ["FileBatch", "RecordFile", "files_at"]
