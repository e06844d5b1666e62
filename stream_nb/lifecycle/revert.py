"""`revert`: taking labels back, so that each id returns to its latest other label."""

from collections import Counter
from contextlib import suppress

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from stream_nb.core.errors import NothingSelected, StoreFull
from stream_nb.core.progress import UNWATCHED, Progress
from stream_nb.learning.revision import Reviser, Revision
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.selection import Matcher, Selection
from stream_nb.model.catalogue import REVERTING
from stream_nb.model.history import History
from stream_nb.model.ledger import Labelling
from stream_nb.model.state import read_model
from stream_nb.store.protocol import Commit, Store
from stream_nb.tuning.refit import Refitter

# `superseded` counts ids whose selected labels were not in force, but could have come back.
RESULTS = ("restored", "retracted", "superseded")


def revert(
    store: Store, selection: Selection, dry_run: bool = False, progress: Progress = UNWATCHED
) -> dict[str, int]:
    """Counts ids. Raises `NothingSelected`."""
    selection.check("revert", store, None if dry_run else lambda: revert(store, selection, True))
    # A run leaves its time on what it reverts, and in this note until it ends. So if it is killed, the next
    # run with the same selectors goes on, and does not take a second label from the ids that are done.
    note = REVERTING.at(xxh3_64_hexdigest(selection.as_given.encode()))
    pending = note.read(store)
    began = pending or store.read({}).now
    reviser, totals = Reviser(store), Counter[str]()

    def change(revision: Revision) -> tuple[Commit, Counter[str]]:
        matcher, results = Matcher(selection, revision.model), Counter[str]()
        for key in revision.stored:
            if (history := revision.history(key)) and (chosen := _chosen(history, selection, matcher, began)):
                before, was_auto = history.in_force, history.auto
                history.revert(chosen, began)
                revision.put(key, history, was_auto=was_auto)
                outcome = "restored" if history.learned else "retracted"
                results["superseded" if history.in_force is before else outcome] += 1
        commit = revision.commit()
        if results:
            commit.writes["notes"] = {note.key: note.encode(began)}
        commit.frees = True
        return commit, results

    with progress.stage("Reverting", read_model(store).ledger_size) as advance:
        for step in reading.steps_of_one_generation(store, selection):
            matcher = Matcher(selection, step.model)
            keys = [key for key, history in step.histories() if _chosen(history, selection, matcher, began)]
            totals = sum(reviser.revise(keys, change, dry_run), totals)
            advance(len(step.entries))
    if not (totals or pending):
        raise NothingSelected(
            f"Model {store.model!r} has no label that these selectors match. See 'stream-nb records'."
        )
    if not dry_run:
        with suppress(StoreFull), progress.tuning() as advance_tuning:
            Refitter(store).tune_if_stale(advance_tuning)
        note.change(store, lambda time: None if time == began else time)
    return {name: totals[name] for name in RESULTS}


def _chosen(history: History, selection: Selection, matcher: Matcher, began: int) -> list[Labelling]:
    """Selectors that only name records mean the label in force."""
    if any(one.reverted == began for one in history.labellings):
        return []
    candidates = history.labellings if selection.names_labellings else [history.learned]
    standing = [one for one in candidates if one and one.content and not one.reverted]
    return [
        one for one in standing if matcher.takes(replace(one, label=one.change.add) if one.change else one)
    ]
