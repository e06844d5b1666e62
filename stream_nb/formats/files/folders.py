"""What a folder holds, and the label that its name gives."""

import re
from collections.abc import Iterator
from pathlib import Path

from stream_nb.core.errors import StreamNBError
from stream_nb.core.settings import FileOptions

# The control character tells it from a text that starts with the same letters.
PARQUET = re.compile(rb"PAR[1E].{0,16}?[\0-\x08\x0e-\x1f]", re.DOTALL)
_TABLE_LOGS = "_delta_log", ".hoodie"
_TABLES = re.compile(r"\.(?:csv|tsv|jsonl?|ndjson|xls[xm]?|ods|parquet)(?:\.gz)?$", re.IGNORECASE)
# What mail programs and file managers keep beside the messages.
_INDEXES = re.compile(
    r".*\.(?:msf|plist)|(?:msgFilterRules|popstate)\.dat|table_of_contents|thumbs\.db|desktop\.ini|__MACOSX",
    re.IGNORECASE,
)
_MAILBOX_ENDING = re.compile(r"\.(?:mbox|mbx)(?:\.gz)?$", re.IGNORECASE)
_OF_A_MAILDIR = "cur", "new"


def files_at(path: str, options: FileOptions) -> list[str]:
    """What is read as one source each: a file, a folder of messages, or each table file of a folder."""
    if path == "-" or not Path(path).is_dir():
        return [path]
    try:
        found = _in_order(_files(Path(path)))
        is_parquet = [options.format in (None, "parquet") and _is_parquet(file) for file in found]
    except OSError as error:
        raise StreamNBError(f"Cannot read {error.filename}: {error.strerror}. Check the folder.") from None
    if any(is_parquet) or options.format not in (None, "mail"):
        found = [file for file in found if file.stat().st_size and not _is_a_mark(file, Path(path))]
        for file in found if any(is_parquet) else ():
            if not _is_parquet(file):
                raise StreamNBError(f"{file} is not Parquet, so its folder cannot be read. Name the files.")
        names = list(map(str, found))
    elif table := next((file for file in found if _TABLES.search(file.name) and file.stat().st_size), None):
        raise StreamNBError(f"{table} is a table, and no message. Name the files, or give their --format.")
    else:
        names = [path] * any(file.stat().st_size for file in found)
    if not names:
        raise StreamNBError(f"The folder {path} has no messages and no Parquet files. Check the path.")
    return names


def messages_in(folder: Path) -> list[Path]:
    return _in_order(_files(folder))


def _in_order(paths: Iterator[Path]) -> list[Path]:
    """With `day=9` before `day=10`."""
    return sorted(paths, key=lambda path: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)))


def _files(folder: Path) -> Iterator[Path]:
    is_maildir = _is_maildir(folder)
    for entry in folder.iterdir():
        if entry.name in _TABLE_LOGS or entry.name.endswith(".metadata.json"):
            raise StreamNBError(
                f"{entry} belongs to a Delta, Hudi or Iceberg table, whose files also hold rows that were "
                "deleted. Export the table as plain Parquet."
            )
        is_hidden = entry.name.startswith(".") and "=" not in entry.name and not _is_maildir(entry)
        if is_hidden or _INDEXES.fullmatch(entry.name):
            continue
        if not entry.is_dir():
            yield from [entry] if entry.is_file() and not is_maildir else ()
        elif not (is_maildir and entry.name == "tmp") and not _leads_back(entry):
            yield from _files(entry)


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and folder.resolve() in (parent.resolve() for parent in folder.parents)


def _is_maildir(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in _OF_A_MAILDIR)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(PARQUET.match(file.read(32)))


def _is_a_mark(path: Path, root: Path) -> bool:
    """Spark and its like write marks, checksums and unfinished work under such names."""
    return any(name.startswith("_") and "=" not in name for name in path.relative_to(root).parts)


def is_trashed(path: Path) -> bool:
    """As a Maildir flags it."""
    return path.parent.name == "cur" and bool(re.search("[:;!]2,[A-Z]*T[A-Za-z]*$", path.name))


def label_of(path: Path, is_mailbox: bool = False) -> str:
    """The name of its mailbox, or else of its folder.

    >>> [label_of(Path(name)) for name in ("a/spam/1.eml", "a/Junk.mbox", "a/Junk.mbox/mbox")]
    ['spam', 'Junk', 'Junk']
    """
    if str(path) == "-":
        raise StreamNBError("Standard input has no folder to take a label from. Give --label.")
    path = path.parent.resolve() / path.name
    if path.name != "mbox" and (is_mailbox or _MAILBOX_ENDING.search(path.name)):
        name = Path(path.name.removesuffix(".gz")).stem
    elif path.parent.name in _OF_A_MAILDIR and _is_maildir(path.parent.parent):
        name = path.parent.parent.name.lstrip(".")
    else:
        name = _MAILBOX_ENDING.sub("", path.parent.name)
    return name.encode(errors="replace").decode()
