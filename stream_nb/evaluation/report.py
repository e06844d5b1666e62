"""An evaluation as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from stream_nb.evaluation import charts
from stream_nb.evaluation.scoreboard import Scoreboard

_PAIRS = 10


def render(board: Scoreboard, title: str, method: str, *, progressive: bool) -> str:
    """`method` says in a sentence what was tested. The board must hold at least one record."""
    summary = board.summary()
    stretches = board.curve.stretches()
    fixed = "<p>This model stayed as it was. With --progressive, the curve shows one learning.</p>"
    return Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        method=escape(method),
        figures="".join(f"<div><dt>{name}</dt><dd>{text}</dd></div>" for name, text in headline(summary)),
        notes="".join(f"<li>{escape(note)}</li>" for note in remarks(summary)),
        reliability=charts.reliability(board.reliability()),
        learning=charts.learning(stretches) + ("" if progressive else fixed),
        learning_note=f"Bold: accuracy so far. Faint: each stretch of {stretches[0][0]:,}.",
        confusion=charts.confusion(summary["confusion"]),
        pairs=_table(
            ["True class", "Tagged as", "Records"],
            [(truth, answer, f"{n:,}") for truth, answer, n in confused(summary)[:_PAIRS]],
            "pairs",
        ),
        classes=_table(["Class", "Precision", "Recall", "F1", "Records"], class_rows(summary), "classes"),
        mistakes=_table(
            ["Record", "True class", "Tagged as", "Confidence", "Line"],
            [
                (m.excerpt, m.actual, m.predicted, f"{m.confidence:.2%}", str(m.line))
                for m in board.mistakes()
            ],
            "mistakes",
        ),
    )


def headline(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Records", f"{summary['documents']:,}"
    names = {
        "accuracy": "Accuracy",
        "macro_f1": "Macro F1",
        "log_loss": "Log loss",
        "calibration_error": "Calibration error",
    }
    for key, name in names.items():
        yield name, "none" if summary[key] is None else f"{summary[key]:.4f}"


def class_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    """Weakest class first."""
    return [
        [name, *(f"{figures[key]:.3f}" for key in ("precision", "recall", "f1")), f"{figures['documents']:,}"]
        for name, figures in sorted(summary["classes"].items(), key=lambda item: item[1]["f1"])
    ]


def confused(summary: Mapping[str, Any]) -> list[tuple[str, str, int]]:
    """(true class, answer, records) for every kind of mistake, commonest first."""
    cells = [(truth, answer, n) for truth, row in summary["confusion"].items() for answer, n in row.items()]
    return sorted((cell for cell in cells if cell[2] and cell[0] != cell[1]), key=lambda cell: -cell[2])


def remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    """What a reader must know to trust the figures."""
    statuses, unseen = summary["statuses"], summary["unseen_labels"]
    if unseen:
        names = ", ".join(list(unseen)[:5]) + (", …" if len(unseen) > 5 else "")
        yield f"Misses, as the model had not seen the label ({names}): {sum(unseen.values()):,}."
    if "untrained" in statuses:
        yield f"Misses, as the model had under two classes: {statuses['untrained']['documents']:,}."
    for status, meaning in ("low_confidence", "Below --min-confidence"), ("no_evidence", "No known feature"):
        if status in statuses:
            yield f"{meaning}: {statuses[status]['documents']:,}, {statuses[status]['accuracy']:.1%} right."
    if summary["skipped"]:
        yield f"Not tested, as automatic labels, retractions or labels by id alone: {summary['skipped']:,}."
    if summary["rejected"]:
        yield f"Rejected: {summary['rejected']:,}."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], name: str) -> str:
    body = "".join(
        "<tr>" + "".join(f'<td dir="auto">{escape(cell)}</td>' for cell in row) + "</tr>" for row in rows
    )
    if not body:
        return "<p>None.</p>"
    head = "".join(f"<th>{cell}</th>" for cell in header)
    return f'<table class="{name}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
