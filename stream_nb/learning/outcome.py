"""What became of the records that a learner was given."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from stream_nb.core.records import Label, Labels, Record, Rejects, Tally, label_text

_BARRED = {
    "erased": "that id was erased, and cannot be used again.",
    "reverted": "the same label was reverted. To give it again, send it with a later time.",
}


class NotAllNew(Exception):
    """Learn these records the usual way, which says what has become of each."""


class Outranked(NamedTuple):
    """Feedback that disagrees with what is in force for its id, and lost. Times are in epoch microseconds."""

    record: Record
    ts: int
    winner_ts: int
    by_human: bool  # it is automatic and the winner is not; otherwise it is the older of the two


@dataclass
class Outcome:
    tally: Tally = field(default_factory=Tally)
    rejects: Rejects = field(default_factory=list)
    labels: Counter[Label] = field(default_factory=Counter)  # records learned or corrected, by class
    verdicts: list[tuple[Labels, Labels]] = field(default_factory=list)  # predicted, and the human label
    origins: list[tuple[bytes, str | None]] = field(default_factory=list)  # each verdict's key and status
    # The tally counts these two among its duplicates.
    outranked: list[Outranked] = field(default_factory=list)
    barred: list[tuple[str | int | None, Literal["erased", "reverted"]]] = field(default_factory=list)
    look_alikes: list[str] = field(default_factory=list)  # a sentence on each new class that has one
    reused: list[str | int | None] = field(default_factory=list)  # ids that came with unrelated content

    def add(self, other: "Outcome") -> None:
        self.tally.add(other.tally)
        self.rejects += other.rejects
        self.labels.update(other.labels)
        self.verdicts += other.verdicts
        self.origins += other.origins
        self.outranked += other.outranked
        self.barred += other.barred
        self.reused += other.reused
        self.look_alikes += other.look_alikes

    def judge(self, key: bytes, predicted: Labels, status: str | None, actual: Labels) -> None:
        self.verdicts.append((predicted, actual))
        self.origins.append((key, status))

    def notices(self) -> list[str]:
        """What the tally would hide: one sentence for each way in which feedback was passed over."""
        groups = ([one for one in self.outranked if one.by_human == by_human] for by_human in (False, True))
        notices = [_notice(group[0], len(group) - 1) for group in groups if group]
        for cause, why in _BARRED.items():
            if ids := [record_id for record_id, its_cause in self.barred if its_cause == cause]:
                notices.append(
                    f"The feedback for id {ids[0]!r} was passed over: {why}{_others(len(ids) - 1)}"
                )
        if self.reused:
            more = f", and so did {len(self.reused) - 1:,} more" * (len(self.reused) > 1)
            notices.append(
                f"The id {self.reused[0]!r} came again with unrelated text{more}. An id holds one record. "
                "If these are different ones, give them ids of their own, and 'revert' the replacements."
            )
        return notices + self.look_alikes


def _others(more: int) -> str:
    return f" So were {more:,} more." if more > 1 else " So was one more." * more


def _notice(first: Outranked, more: int) -> str:
    record = first.record
    what = "retraction" if record.retract or record.label is None else f"label {label_text(record.label)!r}"
    why = "it is automatic, and a person has given feedback for that id."
    if not first.by_human:
        why = (
            f"it is dated {_shown(first.ts)}, and the feedback in force {_shown(first.winner_ts)}. "
            "A correction without a time is dated when it is learned."
        )
    return f"The {what} for id {record.id!r} was outranked: {why}{_others(more)}"


def _shown(ts: int) -> str:
    try:
        return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ts)).isoformat(timespec="seconds")
    except OverflowError:  # a time zone can carry a time just past the year 1 or 9999
        return f"{ts // 10**6} in epoch seconds"
