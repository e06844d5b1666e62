"""The files of a sentence model, in a folder or in the cache of the Hugging Face hub."""

import hashlib
import importlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import NamedTuple

from stream_nb.core.errors import EmbeddingsUnavailable

TOKENIZER = "tokenizer.json"
# Where sentence-transformers keeps how a model pools its tokens, and how many it reads.
POOLING, LENGTH = "1_Pooling/config.json", "sentence_bert_config.json"
_MODULES = "modules.json"  # and its layers. It is no part of a digest

# Full precision comes first: a quantized model's vectors depend on the rest of the batch and on the CPU.
_USUAL_GRAPHS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_HUB_SECONDS = 20  # to wait for a repository's list of files


class Files(NamedTuple):
    """`names` are within `folder`, and the ONNX file comes first."""

    folder: Path
    names: tuple[str, ...]
    revision: str | None = None

    def digest(self) -> str:
        """Of the contents alone, so that a copy has the same wherever it lies."""
        whole = hashlib.sha256()
        for name in self.names:
            try:
                with (self.folder / name).open("rb") as file:
                    whole.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise EmbeddingsUnavailable(f"Cannot read {self.folder / name}: {error.strerror}.") from None
        return f"sha256:{whole.hexdigest()}"

    def other_layers(self) -> list[str]:
        """Those that the model lists beyond its transformer, its pooling and normalising."""
        path = self.folder / _MODULES
        try:
            listed = json.loads(path.read_bytes()) if path.exists() else []
            layers = [(layer["type"].rpartition(".")[2], layer["path"]) for layer in listed]
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise EmbeddingsUnavailable(f"Cannot read {path}: {first_line(error)}") from None
        return [
            place or kind
            for kind, place in layers
            if kind not in ("Transformer", "Normalize", "Dropout") and f"{place}/config.json" != POOLING
        ]


def extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise EmbeddingsUnavailable(
            f"Embeddings need {module}, which is not installed. Run: pip install 'stream-nb[embeddings]'"
        ) from None


def folder_named(source: str) -> Path | None:
    try:
        path = Path(source).expanduser()
        return path.absolute() if path.is_dir() else None
    except (OSError, RuntimeError):  # too long for a path, or the home of an unknown user
        return None


def in_folder(folder: Path, wanted: Sequence[str] = ()) -> Files:
    """The `wanted` files if it has them all, and else those that a new model would take."""
    present = {
        path.relative_to(folder).as_posix()
        for pattern in ("*", "onnx/*", POOLING)
        for path in folder.glob(pattern)
        if path.is_file()
    }
    return Files(folder, tuple(wanted) if wanted and present >= set(wanted) else choose(str(folder), present))


def latest_on_hub(name: str) -> Files:
    """Downloads what is not cached. If the hub gives no answer, it takes the revision last downloaded."""
    hub = extra("huggingface_hub")
    try:
        listing = hub.model_info(name, timeout=_HUB_SECONDS)
    except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
        try:
            folder = Path(hub.hf_hub_download(name, TOKENIZER, local_files_only=True)).parent
        except (OSError, ValueError):
            raise EmbeddingsUnavailable(
                f"{name!r} is not a folder, and the Hugging Face hub gave no such model: {first_line(error)}"
            ) from None
        return in_folder(folder)._replace(revision=folder.name)
    present = {file.rfilename for file in listing.siblings or ()}
    files = on_hub(name, listing.sha, choose(name, present))
    if _MODULES in present:
        _download(name, _MODULES, listing.sha)
    # Asking by branch records which commit that is, which the fallback above needs.
    _download(name, TOKENIZER, None)
    return files


def on_hub(name: str, revision: str, names: Sequence[str]) -> Files:
    """A commit's files never change, so the client makes no request for one that it has cached."""
    paths = {file: _download(name, file, revision) for file in names}
    return Files(paths[TOKENIZER].parent, tuple(names), revision)


def choose(source: str, present: Collection[str]) -> tuple[str, ...]:
    """The files that decide a text's vector.

    >>> choose("m", ["README.md", "onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"])
    ('onnx/model.onnx', 'tokenizer.json')
    """
    graphs = sorted(name for name in present if name.endswith(".onnx"))
    graph = next((name for name in _USUAL_GRAPHS if name in present), graphs[0] if len(graphs) == 1 else None)
    if graph is None and graphs:
        listed = ", ".join(PurePosixPath(name).name for name in graphs[:5])
        raise EmbeddingsUnavailable(
            f"{source} has several ONNX files ({listed}), and none is model.onnx. "
            f"Give a folder with one of them and {TOKENIZER}."
        )
    if graph is None or TOKENIZER not in present:
        raise EmbeddingsUnavailable(
            f"{source} has no {TOKENIZER if graph else 'ONNX file'}. "
            "Choose a sentence model that was exported to ONNX, such as Xenova/all-MiniLM-L6-v2."
        )
    # A graph of over 2 GB keeps its weights beside it, as model.onnx_data or model.onnx.data.
    weights = sorted(name for name in present if name.startswith((f"{graph}_data", f"{graph}.data")))
    return graph, *weights, TOKENIZER, *(name for name in (POOLING, LENGTH) if name in present)


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].removesuffix(".") + "."


def _download(name: str, file: str, revision: str | None) -> Path:
    hub = extra("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:
        raise EmbeddingsUnavailable(f"Cannot download {file} of {name}: {first_line(error)}") from None
