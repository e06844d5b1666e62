"""Texts to vectors, with one sentence model."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.core.errors import EmbeddingsUnavailable
from stream_nb.text.embeddings.files import LENGTH, POOLING, TOKENIZER, Files, extra, first_line

SCALE = 127  # a unit vector times this fits in int8

_USUAL_TOKENS, _MOST_TOKENS = 256, 512  # attention takes time and memory in the square of a text's tokens
_CHARACTERS_PER_TOKEN = 32  # more than tokens average in any language, so what lies beyond is never read
_TOKENS_PER_RUN = 512  # larger batches are no faster on a CPU
_MOST_THREADS = 8

_Floats = NDArray[np.float32]

# From the states of shape (texts, tokens, dimensions). Each mode has two spellings in a pooling config.
_POOLINGS: dict[tuple[str, str], Callable[[_Floats], _Floats]] = {
    ("mean", "pooling_mode_mean_tokens"): lambda states: states.mean(axis=1),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"): lambda states: states.mean(axis=1),
    ("cls", "pooling_mode_cls_token"): lambda states: states[:, 0],
    ("max", "pooling_mode_max_tokens"): lambda states: states.max(axis=1),
    ("lasttoken", "pooling_mode_lasttoken"): lambda states: states[:, -1],
}


class _Gate:
    """Makes `os.fork` wait for native code in other threads, whose locks a child would inherit held."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._inside = self._forks = 0

    @contextmanager
    def no_fork(self) -> Iterator[None]:
        """Any number of threads can be inside at once. It must not be nested."""
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._inside)

    def open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


_gate = _Gate()
no_fork = _gate.no_fork

if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_gate.close, after_in_parent=_gate.open, after_in_child=_gate.reset)


class Encoder:
    """Safe to share between threads, and to use after a fork: no thread of its own outlives a call."""

    def __init__(self, files: Files) -> None:
        runtime, tokenizers = extra("onnxruntime"), extra("tokenizers")
        try:
            self._pool = _pooling(_config(files, POOLING))
            with no_fork():
                tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / TOKENIZER))
                own = tokenizer.truncation.max_length if tokenizer.truncation else _USUAL_TOKENS
                self.max_tokens: int = min(_config(files, LENGTH).get("max_seq_length") or own, _MOST_TOKENS)
                tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(self.max_tokens)
                self._tokenizer = tokenizer.compile()
                self._session = _session(runtime, files)
            inputs = self._session.get_inputs()
            self._inputs = {one.name: "int32" if "32" in one.type else "int64" for one in inputs}
            outputs = [one.name for one in self._session.get_outputs()]
            self.has_every_layer = "sentence_embedding" in outputs  # the graph itself pools, and what follows
            self._output = "sentence_embedding" if self.has_every_layer else outputs[0]
            self.dimensions, self._mixes_texts = self._probe()
        except Exception as error:  # both libraries raise plain `Exception`s
            raise EmbeddingsUnavailable(
                f"{files.folder} does not hold a usable sentence model: {first_line(error)}"
            ) from None

    def embed(self, texts: Sequence[str]) -> list[bytes | None]:
        """Each text's unit vector times `SCALE`, as int8. A blank text has none."""
        starts = [self._start_of(text) for text in texts]
        tokens = {start: ids for start in dict.fromkeys(starts) if start and (ids := self._tokens(start))}
        batches = list(self._batches(tokens))

        def vectors_of(batch: list[str]) -> NDArray[np.int8]:
            return np.rint(SCALE * self._run([tokens[text] for text in batch])).astype(np.int8)

        if (threads := min(_cores(), _MOST_THREADS, len(batches))) > 1:
            with ThreadPoolExecutor(threads, "embed") as pool:
                results = list(pool.map(vectors_of, batches))
        else:
            results = list(map(vectors_of, batches))
        found = dict(zip(chain(*batches), map(np.ndarray.tobytes, chain(*results)), strict=True))
        return list(map(found.get, starts))

    def _start_of(self, text: str) -> str:
        """Enough of it to fill the model. Tokenizing all of a long text would cost more than embedding it."""
        words = text.split(maxsplit=self.max_tokens)[: self.max_tokens]
        return " ".join(words)[: self.max_tokens * _CHARACTERS_PER_TOKEN]

    def _tokens(self, text: str) -> list[int]:
        with no_fork():  # a "[SEP]" that a user has typed stays text
            return list(self._tokenizer.encode(text, encode_special_tokens=True).ids)

    def _batches(self, tokens: dict[str, list[int]]) -> Iterator[list[str]]:
        """Texts of one length go together, so that none is padded and no vector depends on its neighbours."""
        by_length = defaultdict[int, list[str]](list)
        for text, ids in tokens.items():
            by_length[len(ids)].append(text)
        for length, texts in sorted(by_length.items(), reverse=True):
            size = 1 if self._mixes_texts else max(1, _TOKENS_PER_RUN // length)
            yield from (texts[start : start + size] for start in range(0, len(texts), size))

    def _run(self, tokens: list[list[int]]) -> _Floats:
        """Unit vectors of shape (texts, dimensions), for texts of one length."""
        ids = np.array(tokens)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        feed = {name: known[name].astype(kind) for name, kind in self._inputs.items() if name in known}
        try:
            with no_fork():
                states = self._session.run([self._output], feed)[0].astype(np.float32, copy=False)
        except Exception as error:
            raise EmbeddingsUnavailable(f"The sentence model failed: {first_line(error)}") from None
        pooled = np.nan_to_num(self._pool(states) if states.ndim == 3 else states, posinf=0, neginf=0)
        unit: _Floats = pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return unit

    def _probe(self) -> tuple[int, bool]:
        """The dimensions, and whether a vector depends on the rest of its batch.

        It does in a quantized model that takes its scales from the whole batch, so that gets one text a run.
        """
        first, second = self._tokens("my card was charged twice"), self._tokens("7 ! ? , zebra 0 % x")
        length = min(len(first), len(second))
        alone, together = self._run([first[:length]]), self._run([first[:length], second[:length]])
        return alone.shape[1], bool(np.abs(alone[0] - together[0]).max() > 1e-5)


def _session(runtime: Any, files: Files) -> Any:
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # the runtime's own threads would be missing in a forked child
    options.log_severity_level = 4  # its errors are raised too
    return runtime.InferenceSession(str(files.folder / files.names[0]), options, ["CPUExecutionProvider"])


def _config(files: Files, name: str) -> dict[str, Any]:
    return dict(json.loads((files.folder / name).read_bytes())) if name in files.names else {}


def _pooling(config: dict[str, Any]) -> Callable[[_Floats], _Floats]:
    switched_on = [name for name, is_on in config.items() if name.startswith("pooling_mode_") and is_on]
    modes = config.get("pooling_mode") or switched_on or "mean"
    for spellings, pool in _POOLINGS.items():
        if any(modes in (spelling, [spelling]) for spelling in spellings):
            return pool
    raise ValueError(f"its pooling, {modes}, is not one of mean, cls, max and lasttoken")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
