"""The file that keeps rejected records."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from stream_nb.errors import InvalidRecord, InvalidSetting, StreamNBError, flag


class RejectsFile:
    """Only ever appended to: a resumed run does not see the rejects of the run before it again."""

    def __init__(self, path: str, inputs: Sequence[str]) -> None:
        self.path = target = Path(path)
        if target.exists() and any(name != "-" and target.samefile(name) for name in inputs):
            raise InvalidSetting(f"--rejects names an input, {path}. Choose another file.")
        try:
            self._file = target.open("ab", buffering=0)
        except OSError as error:
            raise StreamNBError(f"Cannot write {path}: {error.strerror}. Check --rejects.") from None

    def keep(self, file: str, line: int, raw: str, error: InvalidRecord) -> None:
        entry = {
            "file": file,
            "line": line,
            "reason": error.reason,
            "error": error.detail(flag),
            "input": raw,
        }
        text = {k: v.encode(errors="replace").decode() if isinstance(v, str) else v for k, v in entry.items()}
        self._file.write(msgspec.json.encode(text) + b"\n")

    def close(self) -> None:
        self._file.close()
