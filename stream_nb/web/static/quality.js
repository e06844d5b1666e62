// How right the served answers are: on the random sample, on all labelled messages, and by class.

import { $, api, count, percent, range, route } from "./common.js";
import { changeDetector, figure, folding, tableRow } from "./widgets.js";

const CLASSES = 10;

const changed = changeDetector();
const fillClasses = folding($("by-class").tBodies[0], CLASSES, $("by-class"));
const share = (value) => (typeof value === "number" ? percent(value) : "–");
const within = (interval) => (interval ? `, 95% interval ${range(interval)}` : "");

export function open() {
  draw(null, null, null);
}

// The page waits for this, so a failure shows in its banner.
export async function update({ info, drift, isCurrent }) {
  const sample = info?.settings.await_labels ? await api(`${route(info.model)}/sample`) : null;
  if (isCurrent()) draw(info?.decisions, drift?.quality, sample);
}

function draw(decisions, quality, sample) {
  if (!changed([decisions, quality, sample])) return;
  $("figures").replaceChildren(randomFigure(sample), labelledFigure(quality), okFigure(sample, quality), targetFigure(decisions));
  const weakness = ([, { precision, recall }]) => Math.min(precision ?? 1, recall ?? 1);
  const classes = Object.entries(quality?.classes ?? {}).sort((a, b) => weakness(a) - weakness(b));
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

function okFigure(sample, quality) {
  const title = "Precision of ok answers";
  const [ok, source] = sample?.ok?.judged ? [sample.ok, "the random sample"] : [quality?.ok, "labelled messages"];
  if (!ok?.judged) return figure(title, "–", "No ok answer has been labelled yet.");
  return figure(title, percent(ok.precision), `${count(ok.judged, "answer")} among ${source}`, within(ok.interval), ".");
}

function targetFigure(decisions) {
  const title = "Target precision";
  if (!decisions) return figure(title, "None", "--target-precision sets thresholds that keep a promised precision.");
  const { target_precision, met, expected_precision, share_answered, reason } = decisions;
  const expected = `Expected: ${share(expected_precision)} right, with ${share(share_answered)} of messages answered.`;
  return figure(title, `${percent(target_precision)}${met ? "" : ", not met yet"}`, met ? expected : reason);
}
