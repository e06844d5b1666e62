"""The report's figures, as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import accumulate

from stream_nb.evaluation.scoreboard import Bin, Point

_WIDTH, _HEIGHT = 480, 330
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 460, 12, 282
_LABEL_CHARACTERS = 30


def reliability(bins: Sequence[Bin]) -> str:
    largest = max((b.documents for b in bins), default=1)
    marks = [_line([(0, 0), (1, 1)], "ideal"), _line([(b.confidence, b.accuracy) for b in bins], "faint")]
    for b in bins:
        x, y = _at(b.confidence, b.accuracy)
        marks.append(
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{2.5 + 7.5 * math.sqrt(b.documents / largest):.1f}">'
            f"<title>{b.documents:,} records: {b.confidence:.1%} confident, {b.accuracy:.1%} right</title>"
            "</circle>"
        )
    return _plot("Reliability curve", marks, {i / 4: f"{i / 4:.0%}" for i in range(5)}, "Confidence")


def thresholds(points: Sequence[Point], marked: Sequence[Point]) -> str:
    """Precision against the share answered. The axis starts near the lowest precision, not at 0."""
    lowest = min((point.precision for point in points), default=0)
    span = next(span for span in (0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1) if 1 - span <= lowest)

    def place(point: Point) -> tuple[float, float]:
        return point.share, 1 - (1 - point.precision) / span

    marks = [_line(list(map(place, points)), "bold")]
    for point in marked:
        x, y = _at(*place(point))
        marks.append(
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5"><title>From a confidence of {point.threshold:g}: '
            f"{point.share:.1%} answered, {point.precision:.1%} right</title></circle>"
        )
    ticks = {i / 4: f"{i / 4:.0%}" for i in range(5)}
    return _plot("Threshold curve", marks, ticks, "Share answered", "Precision", span)


def learning(stretches: Sequence[tuple[int, int]]) -> str:
    seen = list(accumulate(records for records, _ in stretches))
    right = accumulate(hits for _, hits in stretches)
    total = seen[-1]
    recent = [(end / total, hits / records) for end, (records, hits) in zip(seen, stretches, strict=True)]
    if 2 * stretches[-1][0] < stretches[0][0]:
        recent.pop()  # a few records would end the line on a spike
    overall = [(end / total, hits / end) for end, hits in zip(seen, right, strict=True)]
    magnitude = 10 ** max(len(str(total)) - 2, 0)
    step = next(magnitude * m for m in (1, 2, 5, 10, 20) if total / (magnitude * m) <= 5)
    ticks = {records / total: f"{records:,}" for records in range(0, total + 1, step)}
    return _plot("Learning curve", [_line(recent, "faint"), _line(overall, "bold")], ticks, "Records tested")


def confusion(matrix: Mapping[str, Mapping[str, int]]) -> str:
    """Rows are true classes, shaded by share of the row. Empty cells are not drawn, so many classes fit."""
    names = list(matrix)
    cell = min(max(760 // len(names), 11), 72)
    font = min(cell - 1, 13)
    margin = 14 + round(0.62 * font * max(_width(_short(name)) for name in names))
    side = cell * len(names)
    parts = [f'<rect class="board" width="{side}" height="{side}"/>']
    for i, name in enumerate(names):
        middle = (i + 0.5) * cell
        text = f"<title>{escape(name)}</title>{escape(_short(name))}</text>"
        parts.append(f'<path class="grid" d="M0 {i * cell}h{side}M{i * cell} 0v{side}"/>')
        parts.append(f'<text class="end" x="-6" y="{middle}">{text}')
        parts.append(f'<text transform="translate({middle} -6) rotate(-90)">{text}')
    for i, name in enumerate(names):
        total = sum(matrix[name].values())
        for j, (answer, count) in enumerate(matrix[name].items()):
            if not count:
                continue
            # The root keeps a rare mistake visible beside a full diagonal.
            shade = 0.08 + 0.92 * math.sqrt(count / total)
            parts.append(
                f'<rect class="{"hit" if i == j else "miss"}" x="{j * cell}" y="{i * cell}" width="{cell}" '
                f'height="{cell}" opacity="{shade:.2f}"><title>{escape(name)} tagged as {escape(answer)}: '
                f"{count:,} ({count / total:.1%})</title></rect>"
            )
            if cell >= 0.62 * font * len(f"{count:,}") + 6 and cell >= 24:
                parts.append(
                    f'<text class="count{" inverse" * (shade > 0.7)}" x="{(j + 0.5) * cell}" '
                    f'y="{(i + 0.5) * cell}">{count:,}</text>'
                )
    size = side + margin + 2
    return (
        f'<svg class="matrix" role="img" aria-label="Confusion matrix" width="{size}" height="{size}" '
        f'viewBox="{-margin} {-margin} {size} {size}" font-size="{font}">{"".join(parts)}</svg>'
    )


def _short(name: str) -> str:
    return name if len(name) <= _LABEL_CHARACTERS else name[: _LABEL_CHARACTERS - 1] + "…"


def _width(text: str) -> int:
    """In Latin letters; an East Asian character takes about two."""
    return sum(2 if character >= "\u2e80" else 1 for character in text)


def _at(x: float, y: float) -> tuple[float, float]:
    return _LEFT + x * (_RIGHT - _LEFT), _BOTTOM - y * (_BOTTOM - _TOP)


def _line(points: Sequence[tuple[float, float]], style: str) -> str:
    path = " ".join("{:.1f},{:.1f}".format(*_at(x, y)) for x, y in points)
    return f'<polyline class="{style}" points="{path}"/>'


def _plot(
    title: str,
    marks: Sequence[str],
    ticks: Mapping[float, str],
    x_title: str,
    y_title: str = "Accuracy",
    span: float = 1,
) -> str:
    """The vertical axis covers `span`, up to 100%."""
    parts = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        parts.append(_line([(0, share), (1, share)], "grid"))
        parts.append(
            f'<text class="end" x="{_LEFT - 8}" y="{_at(0, share)[1]}">{1 - span * (1 - share):.0%}</text>'
        )
    parts += [
        f'<text class="mid" x="{_at(x, 0)[0]:.1f}" y="{_BOTTOM + 16}">{text}</text>'
        for x, text in ticks.items()
    ]
    x, y = _at(0.5, 0.5)
    parts.append(f'<text class="mid" x="{x}" y="{_BOTTOM + 38}">{x_title}</text>')
    parts.append(f'<text class="mid" transform="translate(8 {y}) rotate(-90)">{y_title}</text>')
    return (
        f'<svg class="plot" role="img" aria-label="{title}" viewBox="0 0 {_WIDTH} {_HEIGHT}">'
        f"{''.join([*parts, *marks])}</svg>"
    )
