"""The sentence models of this process. Each is loaded once, and found again by its digest."""

import os
import threading
from pathlib import Path
from typing import Annotated

import msgspec

from stream_nb.core.errors import EmbeddingsUnavailable
from stream_nb.text.embeddings.encoder import Encoder
from stream_nb.text.embeddings.files import Files, folder_named, in_folder, latest_on_hub, on_hub

_Positive = Annotated[int, msgspec.Meta(gt=0, le=2**16)]

# A step may take as long as this many tokens take all-MiniLM-L6-v2: about five seconds on one core.
_TOKENS_PER_STEP, _MINILM_DIMENSIONS = 2**15, 384
_encoders: dict[str, Encoder] = {}  # by digest
_lock = threading.Lock()


class Pin(msgspec.Struct, frozen=True, kw_only=True):
    """Vectors of two sentence models cannot be added up, so only files with this digest will do."""

    name: str  # on the hub, or a folder's absolute path
    revision: str | None  # the hub's commit; None for a folder
    files: tuple[str, ...]  # the ONNX file comes first
    digest: str
    dimensions: _Positive
    max_tokens: _Positive

    @property
    def texts_per_step(self) -> int:
        """How many texts may be embedded between two commits or two signs of life, however long each is."""
        slowness = max(1.0, self.dimensions / _MINILM_DIMENSIONS) ** 3  # wider models are also deeper
        return max(4, int(_TOKENS_PER_STEP / (max(self.max_tokens, 128) * slowness)))


_hub_pins: dict[str, Pin] = {}  # by name, so that making another model needs no network


def pin(source: str) -> Pin:
    """For a new model: loads a folder, or else the latest revision of that name on the hub."""
    folder = folder_named(source)
    if folder is None and source in _hub_pins:
        return _hub_pins[source]
    with _lock:
        files = in_folder(folder) if folder else latest_on_hub(source)
        encoder = _load(files, digest := files.digest())
    # Only here: a model that has vectors already must go on making them in the same way.
    if not encoder.has_every_layer and (layers := files.other_layers()):
        raise EmbeddingsUnavailable(
            f"{source} has layers that its ONNX file lacks ({', '.join(layers)}), so its vectors "
            "would be wrong. Choose another model, or export it whole, with the output sentence_embedding."
        )
    pinned = Pin(
        name=str(folder or source),
        revision=files.revision,
        files=files.names,
        digest=digest,
        dimensions=encoder.dimensions,
        max_tokens=encoder.max_tokens,
    )
    return _remembered(pinned)


def encoder_for(pinned: Pin) -> Encoder:
    """Raises `EmbeddingsUnavailable` unless that very model can be loaded."""
    if encoder := _encoders.get(pinned.digest):
        return encoder
    with _lock:
        if encoder := _encoders.get(pinned.digest):
            return encoder
        try:
            files = _pinned_files(pinned)
        except EmbeddingsUnavailable as error:
            raise EmbeddingsUnavailable(
                f"This model was made with the embeddings of {pinned.name}. {error}"
                + ("" if "pip install" in str(error) else " Give a copy with --embeddings FOLDER.")
            ) from None
        return _load(files, _remembered(pinned).digest)


def load_copy(pinned: Pin, source: str) -> bool:
    """Whether `source` is the pinned model in another place. If so, this process uses it from now on."""
    folder = folder_named(source)
    if folder is None and pinned.revision:
        return False  # not worth a download: the hub has it under the pinned name
    with _lock:
        files = in_folder(folder, pinned.files) if folder else latest_on_hub(source)
        if files.digest() != pinned.digest:
            return False
        _load(files, _remembered(pinned).digest)
    return True


def _pinned_files(pinned: Pin) -> Files:
    if pinned.revision:
        files = on_hub(pinned.name, pinned.revision, pinned.files)
    elif folder_named(pinned.name):
        files = in_folder(Path(pinned.name), pinned.files)
    else:
        raise EmbeddingsUnavailable("That folder is not there.")
    if (digest := files.digest()) != pinned.digest:
        raise EmbeddingsUnavailable(
            f"The files in {files.folder} have changed: their digest is {digest}, not {pinned.digest}."
        )
    return files


def _load(files: Files, digest: str) -> Encoder:
    if digest not in _encoders:
        _encoders[digest] = Encoder(files)
    return _encoders[digest]


def _remembered(pinned: Pin) -> Pin:
    if pinned.revision:
        _hub_pins.setdefault(pinned.name, pinned)
    return pinned


def _renew_lock() -> None:
    """Another thread may have been loading, and is not there to release it."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
