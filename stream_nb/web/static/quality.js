// How right the served answers are: on the random sample, on all labelled messages, and by class.

import { $, api, count, percent, prose, range, route } from "./common.js";
import { changeDetector, figure, folding, tableRow } from "./widgets.js";

const CLASSES = 10;

const changed = changeDetector();
const fillClasses = folding($("by-class").tBodies[0], CLASSES, $("by-class"));
const share = (value) => (typeof value === "number" ? percent(value) : "–");
const within = (interval) => (interval ? `, 95% interval ${range(interval)}` : "");

export function open() {
  draw();
}

// The page waits for this, so a failure shows in its banner.
export async function update({ info, drift, isCurrent }) {
  const sample = info?.settings.await_labels ? await api(`${route(info.model)}/sample`) : null;
  if (isCurrent()) draw(info?.decisions, info?.unfamiliar, drift, sample);
}

function draw(decisions, unfamiliar, drift, sample) {
  const { quality, statuses } = drift ?? {};
  if (!changed([decisions, unfamiliar, quality, statuses, sample])) return;
  $("figures").replaceChildren(
    targetFigure(decisions),
    okFigure(sample, quality, decisions?.target_precision),
    answeredFigure(statuses),
    randomFigure(sample),
    labelledFigure(quality),
    estimatedFigure(quality),
  );
  $("rules").textContent = [decisions?.reason, unfamiliar && `Unfamiliar messages: ${unfamiliar.reason}`].filter(Boolean).join(" ");
  // Among equally weak classes, those with the most labels matter most.
  const weakness = ({ precision, recall }) => Math.min(precision ?? 1, recall ?? 1);
  const classes = Object.entries(quality?.classes ?? {}).sort(([, a], [, b]) => weakness(a) - weakness(b) || b.support - a.support);
  $("classes").hidden = !classes.length;
  fillClasses(classes.map(([label, one]) => tableRow(label, share(one.precision), share(one.recall), String(one.support))));
}

function randomFigure(sample) {
  const title = "Accuracy on the random sample";
  if (!sample) return figure(title, "–", "It takes --await-labels, and labels given under Review.");
  if (!sample.judged) return figure(title, "–", "Label the messages that Review marks as a random sample.");
  return figure(title, percent(sample.accuracy), count(sample.judged, "message"), within(sample.interval), ". Unbiased.");
}

function labelledFigure(quality) {
  const title = "Accuracy on labelled messages";
  if (!quality?.judged) return figure(title, "–", "No label has come in for a message yet.");
  const caveat = ". A sample of what people chose to label, which may be harder than the rest.";
  return figure(title, percent(quality.accuracy), count(quality.judged, "message"), within(quality.interval), caveat);
}

function estimatedFigure(quality) {
  const caveat = "The mean confidence of recent answers. It needs no labels, and runs high on unfamiliar traffic.";
  return figure("Estimated accuracy", share(quality?.estimated_accuracy), caveat);
}

function okFigure(sample, quality, target) {
  const title = "Precision of ok answers";
  const [ok, source] = sample?.ok?.judged ? [sample.ok, "the random sample"] : [quality?.ok, "labelled messages"];
  if (!ok?.judged) return figure(title, "–", "No ok answer has been labelled yet.");
  // Only the random sample has an interval, and only it can show that the promise is broken.
  const isShort = ok.interval?.[1] < target;
  const basis = `${count(ok.judged, "answer")} among ${source}${within(ok.interval)}.`;
  const tile = figure(title, percent(ok.precision), isShort ? "Under the target. " : "", basis);
  tile.classList.toggle("short", isShort);
  return tile;
}

function answeredFigure(statuses = {}) {
  const title = "Share answered ok";
  const rest = Object.entries(statuses).filter(([status]) => status !== "ok");
  if (!statuses.ok && !rest.length) return figure(title, "–", "No message has been tagged yet.");
  const others = rest.map(([status, part]) => `${percent(part)} ${status}`).join(", ");
  return figure(title, percent(statuses.ok ?? 0), "Of recent messages.", others && ` The rest: ${others}.`);
}

function targetFigure(decisions) {
  const title = "Target precision";
  // A server's or a worker's own --target-precision is not stored, so the page cannot know of it.
  if (!decisions) return figure(title, "None stored", ...prose("`stream-nb configure --target-precision 0.95` sets one."));
  const { target_precision, met, expected_precision, share_answered } = decisions;
  const expected = `Expected: ${share(expected_precision)} right, with ${share(share_answered)} of messages answered.`;
  const tile = figure(title, percent(target_precision), met ? expected : "It cannot be met yet, so no answer is ok.");
  tile.classList.toggle("short", !met);
  return tile;
}
