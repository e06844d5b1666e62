// How right the served answers are: on the random sample, on all labelled messages, and by class.

import { $, api, ask, attempt, cancel, count, PATIENCE_MS, percent, range, route, say } from "./common.js";
import { changeDetector, figure, folding, tableRow } from "./widgets.js";

const CLASSES = 10;

const changed = changeDetector();
const fillClasses = folding($("by-class").tBodies[0], CLASSES, $("by-class"));
const share = (value) => (typeof value === "number" ? percent(value) : "–");
const within = (interval) => (interval ? `, 95% interval ${range(interval)}` : "");

let model;

export function open(name) {
  model = name;
  cancel($("target-status"));
  draw();
}

// The page waits for this, so a failure shows in its banner.
export async function update({ info, drift, isCurrent }) {
  const sample = info?.settings.await_labels ? await api(`${route(info.model)}/sample`) : null;
  if (!isCurrent()) return;
  $("target").hidden = !info;
  draw(info?.decisions, info?.unfamiliar, drift, sample);
}

function draw(decisions, unfamiliar, drift, sample) {
  const { quality, statuses } = drift ?? {};
  if (!changed([decisions, unfamiliar, quality, statuses, sample])) return;
  $("figures").replaceChildren(
    targetFigure(decisions, sample),
    okFigure(sample, quality, decisions),
    answeredFigure(statuses),
    randomFigure(sample),
    labelledFigure(quality),
    estimatedFigure(quality),
  );
  // What the tuning expects is shown only until the sample has a verdict of its own.
  const expected = ["holds", "broken"].includes(sample?.promise) ? "" : decisions?.reason;
  $("rules").textContent = [expected, unfamiliar && `Unfamiliar messages: ${unfamiliar.reason}`].filter(Boolean).join(" ");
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

// Under a target, only the random sample counts: people mostly label mistakes.
function okFigure(sample, quality, hasTarget) {
  const title = "Precision of ok answers";
  const isSampled = sample?.ok.judged || (sample && hasTarget);
  const [ok, source] = isSampled ? [sample.ok, "the random sample"] : [quality?.ok, "labelled messages"];
  if (!ok?.judged) return figure(title, "–", `No ok answer among ${source} has a label yet.`);
  return figure(title, percent(ok.precision), `${count(ok.judged, "answer")} among ${source}${within(ok.interval)}.`);
}

function answeredFigure(statuses = {}) {
  const title = "Share answered ok";
  const rest = Object.entries(statuses).filter(([status]) => status !== "ok");
  if (!statuses.ok && !rest.length) return figure(title, "–", "No worker or API request has been counted since the last reset or switch.");
  const others = rest.map(([status, part]) => `${percent(part)} ${status}`).join(", ");
  return figure(title, percent(statuses.ok ?? 0), "Of recent messages.", others && ` The rest: ${others}.`);
}

const VERDICTS = {
  holds: "It holds on the random sample.",
  broken: "It is broken on the random sample.",
  too_early: "It is too early to tell whether it holds. Label more of the random sample.",
};

function targetFigure(decisions, sample) {
  const title = "Target precision";
  // A server's or a worker's own --target-precision is not stored, so the page cannot know of it.
  if (!decisions) return figure(title, "None stored", "An admin can set one.");
  const verdict = sample ? VERDICTS[sample.promise] : "Checking it takes --await-labels.";
  const isBroken = sample?.promise === "broken";
  const tile = figure(title, percent(decisions.target_precision), decisions.met || isBroken ? verdict : "It cannot be met yet, so no answer is ok.");
  tile.classList.toggle("short", !decisions.met || isBroken);
  return tile;
}

$("target").addEventListener("submit", async (event) => {
  event.preventDefault();
  const typed = $("target-value").value;
  const [value, words] = typed ? [Number((typed / 100).toFixed(6)), `${typed}%`] : ["off", "off"];
  if (!ask(`Set the target precision of ${model} to ${words}, for everyone?`)) return;
  const set = () => api(`${route(model)}/configure`, { target_precision: String(value) }, PATIENCE_MS);
  if (await attempt($("target-status"), "Setting…", set)) say($("target-status"), `The target is now ${words}.`);
});
