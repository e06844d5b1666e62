"""Moved to `Scorer.next_step`."""

from stream_nb.scoring.scorer import Scorer

next_step = Scorer.next_step
