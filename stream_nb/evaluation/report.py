"""An evaluation as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from stream_nb.core.errors import Wording
from stream_nb.core.options import RawOptions, given
from stream_nb.core.settings import FEATURE_OPTIONS, FEEDBACK_OPTIONS, SCORING_OPTIONS
from stream_nb.evaluation import charts
from stream_nb.evaluation.runs import LEARNED_NOTICE, SORTED_NOTICE
from stream_nb.evaluation.scoreboard import Point, Scoreboard

_PAIRS = _WEAKEST = 10
_PRECISIONS = (0.8, 0.9, 0.95, 0.97, 0.99, 0.995)
_CLASS_HEADER = ["Class", "Precision", "Recall", "F1", "Records"]
_NOT_OK = {
    "low_confidence": "Below the confidence threshold",
    "unfamiliar": "Unlike any class",
    "no_evidence": "No known feature",
}


def method_sentence(model: str, options: RawOptions, progressive: bool, wording: Wording) -> str:
    """What was tested, and with which of the options that bear on it."""
    subject, names = f"Model {model}", list(SCORING_OPTIONS)
    if progressive:
        subject = "Progressive: a scratch model tested the records in order, and learned each afterwards"
        names += [*FEATURE_OPTIONS, *FEEDBACK_OPTIONS, "label_delay", "step"]
    chosen = [f"{wording(name)} {value}" for name, value in given(options, names).items()]
    return f"{subject}, with {' '.join(chosen)}." if chosen else f"{subject}."


def render(board: Scoreboard, title: str, method: str, *, progressive: bool) -> str:
    """`method` says in a sentence what was tested. The board must hold at least one record."""
    summary = board.summary()
    notes = list(remarks(summary))
    if progressive and board.is_sorted_by_label:
        notes.insert(0, SORTED_NOTICE)
    points = board.thresholds.points(board.answerable)
    choices = _threshold_choices(board)
    return Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        method=escape(method),
        figures="".join(f"<div><dt>{name}</dt><dd>{text}</dd></div>" for name, text in headline(summary)),
        notes="".join(f"<li>{escape(note)}</li>" for note in notes),
        threshold_curve=charts.thresholds(points, [point for point in choices.values() if point]),
        thresholds=_table(
            ["To reach", "Threshold", "Answered", "Precision", "Records"],
            [_threshold_row(name, point) for name, point in choices.items()],
            "thresholds",
        ),
        reliability=charts.reliability(board.reliability()),
        learning=_learning(board) if progressive else "",
        confusion=_confusion(summary),
        pairs=_pairs(summary),
        classes=_classes(class_rows(summary)),
        mistakes=_table(
            ["Record", "True class", "Tagged as", "Confidence", "Line"],
            [
                (m.excerpt, m.actual, m.predicted, f"{m.confidence:.2%}", str(m.line))
                for m in board.mistakes()
            ],
            "mistakes",
        ),
    )


def _threshold_choices(board: Scoreboard) -> dict[str, Point | None]:
    """No threshold, and the lowest for each precision that needs one."""
    if (plain := board.thresholds.reaching(0, board.answerable)) is None:
        return {}
    return {"Any": plain} | {
        f"{100 * precision:g}%": board.thresholds.reaching(precision, board.answerable)
        for precision in _PRECISIONS
        if precision > plain.precision
    }


def _threshold_row(name: str, point: Point | None) -> list[str]:
    if point is None:
        return [name, "none does", "", "", ""]
    threshold, answered, share, precision = point
    return [name, f"{threshold:g}", f"{share:.1%}", f"{precision:.1%}", f"{answered:,}"]


def _classes(rows: Sequence[Sequence[str]]) -> str:
    weakest, others = _table(_CLASS_HEADER, rows[:_WEAKEST], "classes"), rows[_WEAKEST:]
    if not others:
        return weakest
    rest = _table(_CLASS_HEADER, others, "classes")
    return f"{weakest}<details><summary>{len(others):,} more</summary>{rest}</details>"


def _confusion(summary: Mapping[str, Any]) -> str:
    """Sets of labels have neither this nor `_pairs`."""
    note = "Rows are true classes and columns are answers, shaded by share of the row."
    return (
        f"<section><h2>Confusion matrix</h2><p>{note} Point at a cell for its figures.</p>"
        f'<div class="scroll">{charts.confusion(summary["confusion"])}</div></section>'
        if summary["confusion"]
        else ""
    )


def _pairs(summary: Mapping[str, Any]) -> str:
    rows = [(truth, answer, f"{n:,}") for truth, answer, n in confused(summary)[:_PAIRS]]
    table = _table(["True class", "Tagged as", "Records"], rows, "pairs")
    heading = "<h2>Most confused</h2><p>The commonest kinds of mistake.</p>"
    return f'<section>{heading}<div class="scroll">{table}</div></section>' if summary["confusion"] else ""


def _learning(board: Scoreboard) -> str:
    stretches = board.curve.stretches()
    note = f"Bold: accuracy so far. Faint: each stretch of {stretches[0][0]:,}."
    return f"<section><h2>Learning curve</h2><p>{note}</p>{charts.learning(stretches)}</section>"


def headline(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Records", f"{summary['documents']:,}"
    names = {
        "accuracy": "All labels right" if "micro_f1" in summary else "Accuracy",
        "micro_f1": "Micro F1",
        "precision": "Precision",
        "recall": "Recall",
        "macro_f1": "Macro F1",
        "log_loss": "Log loss",
        "calibration_error": "Calibration error",
    }
    for key, name in names.items():
        if key in summary:
            yield name, "none" if summary[key] is None else f"{summary[key]:.4f}"


def class_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    """Weakest class first. One that the records lack has no recall to be weak in."""
    return [
        [name, *(f"{figures[key]:.3f}" for key in ("precision", "recall", "f1")), f"{figures['documents']:,}"]
        for name, figures in sorted(summary["classes"].items(), key=lambda item: item[1]["f1"])
        if figures["documents"]
    ]


def confused(summary: Mapping[str, Any]) -> list[tuple[str, str, int]]:
    """(true class, answer, records) for every kind of mistake, commonest first."""
    cells = [(truth, answer, n) for truth, row in summary["confusion"].items() for answer, n in row.items()]
    return sorted((cell for cell in cells if cell[2] and cell[0] != cell[1]), key=lambda cell: -cell[2])


def remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    """What a reader must know to trust the figures."""
    statuses, unseen = summary["statuses"], summary["unseen_labels"]
    if summary["learned"]:
        yield LEARNED_NOTICE.format(who="the model", records=summary["learned"])
    if unseen:
        names = ", ".join(list(unseen)[:5]) + (", …" if len(unseen) > 5 else "")
        yield f"Misses, as the model had not seen the label ({names}): {sum(unseen.values()):,}."
    if "untrained" in statuses:
        yield f"Misses, as the model had under two classes: {statuses['untrained']['documents']:,}."
    for status, meaning in _NOT_OK.items():
        if status in statuses:
            yield f"{meaning}: {statuses[status]['documents']:,}, {statuses[status]['accuracy']:.1%} right."
    if summary["skipped"]:
        yield f"Not tested, as automatic labels, retractions or labels by id alone: {summary['skipped']:,}."
    if summary["rejected"]:
        yield f"Rejected: {summary['rejected']:,}."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], name: str) -> str:
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    if not body:
        return "<p>None.</p>"
    head = "".join(f"<th>{cell}</th>" for cell in header)
    return f'<table class="{name}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _cell(text: str) -> str:
    """A long class name may wrap after an underscore."""
    return f'<td dir="auto">{escape(text).replace("_", "_<wbr>")}</td>'
