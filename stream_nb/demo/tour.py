"""The demo in a terminal, as styled lines. Every figure comes from the model as the tour runs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from click import style

from stream_nb.core.records import Prediction, Record, label_set, members
from stream_nb.core.settings import FEATURE_OPTIONS, ModelOptions
from stream_nb.demo import tickets
from stream_nb.demo.tickets import MISLABELLED, TARGET_PRECISION, UNFAMILIAR, WINDOW
from stream_nb.engine.engine import Engine
from stream_nb.monitoring import Monitoring
from stream_nb.review.suggest import Wanted
from stream_nb.store.protocol import Store

Lines = Iterator[str]

_BAR = 20
_REVIEWED = 15  # tickets
_STRANGER = Record("Grandma bakes rhubarb crumble every Sunday, refund guaranteed")
# What happens in each window, and the shares of the wave and of the strike in it.
_WINDOWS = [
    ("an ordinary day", 0.0, 0.0),
    ("an ordinary day", 0.0, 0.0),
    ("the couriers strike", 0.0, 0.3),
    ("and a scam goes round", 0.4, 0.3),
]


class Tour:
    def __init__(self, store: Store) -> None:
        self._engine = Engine(store)
        self._traffic = tickets.load("traffic")

    def lines(self) -> Lines:
        yield style("stream-nb demo", bold=True) + ": support tickets in English and Chinese"
        yield _quiet("The tickets are model-written and model-labelled. The model lives in memory only.")
        steps = {
            "Learn": self._learn,
            "Tag": self._tag,
            "Explain": self._explain,
            "Correct": self._correct,
            "Watch for drift": self._drift,
            "Add a class": self._new_class,
            "Route and review": self._review,
            "Find wrong labels": self._audit,
            "Give several labels": self._several_labels,
        }
        for number, (title, step) in enumerate(steps.items(), 1):
            yield ""
            yield style(f"{number}. {title}", fg="cyan", bold=True)
            yield from (f"   {line}" for line in step())
        yield ""
        yield style("Next", fg="cyan", bold=True)
        yield "   stream-nb demo --serve          " + _quiet("the same, live in your browser")
        yield "   stream-nb learn tickets.csv     " + _quiet("your own file, with text and label columns")
        yield '   stream-nb tag --text "..."      ' + _quiet("ask that model")

    def _learn(self) -> Lines:
        model = self._engine.current()
        classes = ", ".join(f"{label} {n}" for label, n in zip(model.labels, model.documents, strict=True))
        yield f"{model.weight} tickets, {model.vocabulary:,} distinct words: {classes}."

    def _tag(self) -> Lines:
        pairs = self._ask(self._traffic)
        yield f"{_right(pairs)} of {len(pairs)} tickets that it has not seen get the right label. A few:"
        for label in sorted({str(record.label) for record in self._traffic}):
            chinese = label in ("account", "delivery")
            yield _answer(
                *next(p for p in pairs if p[0].label == label and str(p[0].text).isascii() != chinese)
            )

    def _explain(self) -> Lines:
        record = Record("My parcel is late and I was charged twice, please refund the fee")
        [prediction] = self._engine.tag([record], explain=True).predictions
        explanation = prediction.explanation or {}
        yield _answer(record, prediction)
        ranked = sorted(explanation["features"], key=lambda feature: -feature["weight"])
        largest = max(abs(feature["weight"]) for feature in ranked)
        for feature in ranked[:3] + ranked[-2:]:
            weight = feature["weight"]
            side, colour = (prediction.label, "green") if weight > 0 else (explanation["runner_up"], "yellow")
            bar = style(f"{'█' * round(_BAR * abs(weight) / largest):<{_BAR}}", fg=colour)
            yield f"  {feature['feature']:<10}{weight:+.2f}  {bar} {_quiet(f'for {side}')}"

    def _correct(self) -> Lines:
        record, before = min(self._ask(self._traffic), key=lambda p: p[1].probabilities[str(p[0].label)])
        yield "Its worst answer:"
        yield _answer(record, before)
        self._engine.learn([Record(id=record.id, label=record.label)])
        yield f'Feedback needs only the id: {{"id": "{record.id}", "label": "{record.label}"}}'
        yield _answer(*self._ask([record])[0])
        self._engine.learn([Record(id=record.id, retract=True)])
        yield "Retracting it takes back exactly what it added:"
        yield _answer(*self._ask([record])[0])

    def _drift(self) -> Lines:
        stream = tickets.Stream()
        monitor = Monitoring("tag", tickets.DRIFT_OPTIONS).watch(self._engine.store)

        def serve(records: list[Record]) -> dict[str, Any]:
            self._engine.report(monitor, self._engine.tag(records), 0.0)
            return monitor.report()

        baseline = serve(stream.baseline())["oov"]["reference_messages"]
        yield f"Windows of {WINDOW} tickets, drawn at random, against a baseline of {baseline:,}:"
        yield _quiet(f"  {'':<26}Class ratios   Unknown words")
        for event, *shares in _WINDOWS:
            report = serve(stream.draw(WINDOW, *shares))
            ratios, oov = report["class_ratio"], report["oov"]
            yield f"  {event:<26}{_state(ratios)}         {_state(oov)} {oov['rate']:.0%}"
            for moved in ratios["moved"][:1]:
                yield f"    └ {moved['label']} went from {moved['reference']:.0%} to {moved['ratio']:.0%}"
            if oov["state"] == "drift":
                yield f"    └ new words: {', '.join(entry['word'] for entry in oov['new_words'][:7])}"

    def _new_class(self) -> Lines:
        wave = tickets.load("wave")
        taught, others = wave[: len(wave) // 2], wave[len(wave) // 2 :]
        yield "The model has no class for the scam yet:"
        yield _answer(*self._ask(others)[0])
        self._engine.learn(taught)
        pairs = self._ask(others)
        yield f"After {len(taught)} labels, and no restart, it spots {_right(pairs)} of {len(pairs)} others:"
        yield _answer(*pairs[0])

    def _review(self) -> Lines:
        self._engine.configure(tickets.ROUTING)
        self._engine.finish()
        wave = tickets.load("wave")
        waiting = {record.id: record for record in self._traffic + wave[len(wave) // 2 :]}

        def routed(records: list[Record]) -> str:
            answers = self._engine.tag([Record(record.text) for record in records]).predictions
            sure = [pair for pair in zip(records, answers, strict=True) if pair[1].status == "ok"]
            return f"{len(sure)} of {len(records)} are ok, and {_right(sure)} of those are right"

        yield f"With --target-precision {TARGET_PRECISION} and --unfamiliar {UNFAMILIAR},"
        yield f"{routed(list(waiting.values()))}. This stranger is {self._ask([_STRANGER])[0][1].status}:"
        yield _answer(*self._ask([_STRANGER])[0])
        yield f"The rest go to people. 'suggest' picks the {_REVIEWED} most worth a label, such as:"
        picked = self._engine.suggest_awaiting(Wanted(_REVIEWED, chance=np.random.default_rng(0))).records
        labelled = [waiting.pop(one["id"]) for one in picked]
        yield from (_answer(*pair) for pair in self._ask(labelled[:2]))
        others = list(waiting.values())
        wrong = [len(some) - _right(self._ask(some)) for some in (labelled, others)]
        yield f"It had {wrong[0]} of those wrong, and {wrong[1]} of the other {len(others)}."
        self._engine.learn([Record(id=record.id, label=record.label) for record in labelled])
        yield f"People label them. When the same tickets come again, {routed(labelled + others)}."

    def _audit(self) -> Lines:
        self._engine.learn(MISLABELLED)
        yield f"Someone files {len(MISLABELLED)} tickets under the wrong class. 'audit' doubts these most:"
        for one in self._engine.audit(len(MISLABELLED)).records:
            yield f"  {one['label']:<9} → {style(one['suggested'].ljust(9), bold=True)} {one['text']}"

    def _several_labels(self) -> Lines:
        options = ModelOptions.of({"multi_label": True}, stored=FEATURE_OPTIONS)
        engine, history = Engine(self._engine.store.sibling("tags"), options), tickets.load("history")
        # Every third ticket is joined with one from the other end of the file.
        pairs = zip(history[::3], history[::-3], strict=False)
        joined = [
            Record(f"{a.text} {b.text}", label_set(members(a.label) + members(b.label))) for a, b in pairs
        ]
        engine.learn([*history[1::3], *joined])
        engine.finish()
        text = "The parcel has still not been delivered, and my card was charged twice"
        [prediction] = engine.tag([Record(text)]).predictions
        chosen = (
            f"{style(str(one), fg='green', bold=True)} {prediction.probabilities[one]:.0%}"
            for one in prediction.labels or ()
        )
        yield "With --multi-label, a second model gives each label its own probability:"
        yield f"  {', '.join(chosen)}  {text}"

    def _ask(self, records: Sequence[Record]) -> list[tuple[Record, Prediction]]:
        unlabelled = [Record(record.text, id=record.id) for record in records]
        return list(zip(records, self._engine.tag(unlabelled).predictions, strict=True))


def _right(pairs: Sequence[tuple[Record, Prediction]]) -> int:
    return sum(record.label == prediction.label for record, prediction in pairs)


def _answer(record: Record, prediction: Prediction) -> str:
    colour = "green" if record.label in (None, prediction.label) else "red"
    label = style(f"{prediction.label:<9}", fg=colour, bold=True)
    return f"  {label} {prediction.confidence:5.0%}  {record.text}"


def _state(signal: dict[str, Any]) -> str:
    return style(f"{signal['state']:<6}", fg="red" if signal["state"] == "drift" else "green", bold=True)


def _quiet(text: str) -> str:
    return style(text, dim=True)
