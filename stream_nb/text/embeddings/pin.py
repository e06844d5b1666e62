"""What a model stores about the sentence model that made its vectors."""

from typing import Annotated

import msgspec

_Positive = Annotated[int, msgspec.Meta(gt=0, le=2**16)]

# A step may take as long as this many tokens take all-MiniLM-L6-v2: about five seconds on one core.
_TOKENS_PER_STEP, _MINILM_DIMENSIONS = 2**15, 384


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
