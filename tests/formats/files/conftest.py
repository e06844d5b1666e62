import pytest

from stream_nb.core.settings import FileOptions, InputFields, Limits
from stream_nb.formats.files import RecordFile


@pytest.fixture
def open_file(tmp_path):
    def open_(content, name="data.csv", labelled=True, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        how = FileOptions.of(options, fields=InputFields.of(options), limits=Limits.of(options))
        return RecordFile(str(path), how, labelled=labelled)

    return open_


@pytest.fixture
def read(open_file):
    """A file's items by line number."""

    def read_(*args, **options):
        batches = open_file(*args, **options).batches(3)
        return [pair for batch in batches for pair in zip(batch.lines, batch.items, strict=True)]

    return read_


@pytest.fixture
def items(read):
    return lambda *args, **options: [item for _, item in read(*args, **options)]
