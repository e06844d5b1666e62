"""What `info` shows of --target-precision and --unfamiliar."""

from typing import Any

import msgspec

from stream_nb.bayes.thresholds import NEVER
from stream_nb.model.deciding import LEAST
from stream_nb.model.decisions import Thresholds
from stream_nb.model.meta import stored_decisions, validation_of
from stream_nb.model.state import Model
from stream_nb.records import label_text

_SOURCES = {
    "held_out": "held-out records",
    "validation": "validation records",
    "sample": "labels on the random sample of served messages",
}


def describe_decisions(model: Model) -> dict[str, Any] | None:
    if (target := model.settings.target_precision) is None:
        return None
    decisions = stored_decisions(model.settings, model.meta)
    found = (decisions and decisions.thresholds) or Thresholds(source="held_out", records=0, threshold=None)
    by_class = {
        label_text(model.labels[model.columns[class_id]]): own
        # Of two classes that have been merged since, the stricter comes last.
        for class_id, own in sorted(found.by_class.items(), key=lambda pair: pair[1] or NEVER)
        if class_id in model.columns
    }
    return {
        "target_precision": target,
        "met": found.threshold is not None,
        **msgspec.structs.asdict(found),
        "by_class": by_class,
        "reason": _reason(target, found),
    }


def describe_unfamiliar(model: Model) -> dict[str, Any] | None:
    if (share := model.settings.unfamiliar) is None:
        return None
    decisions = stored_decisions(model.settings, model.meta)
    least = decisions.familiar_from if decisions else None
    reason = (
        f"Nothing is flagged yet: that takes a tuning on {LEAST} human-labelled records."
        if least is None
        else f"Below a familiarity of {least:.3f}, as about {share * 100:g}% of ordinary messages are."
    )
    return {"share": share, "threshold": least, "reason": reason}


def describe_validation(model: Model) -> dict[str, Any] | None:
    if (validation := validation_of(model.settings, model.meta)) is None:
        return None
    return {"records": validation.records, "sharpness": validation.sharpness}


def _reason(target: float, found: Thresholds) -> str:
    source = f"{found.records:,} {_SOURCES[found.source]}"
    if found.threshold is None:
        why = f"No threshold reaches it on {source}. Teach more, or lower it."
        if not found.records:
            why = f"That takes a tuning on {LEAST} human-labelled records."
        return f"A precision of {target:g} cannot be met yet, so no answer is ok. {why}"
    stricter = f", and stricter for {len(found.by_class)} of the classes" if found.by_class else ""
    return (
        f"For a precision of {target:g}, the threshold is {found.threshold:.3f}{stricter}. On {source}, "
        f"{found.share_answered:.1%} of answers are ok, and {found.expected_precision:.1%} of those right."
    )
