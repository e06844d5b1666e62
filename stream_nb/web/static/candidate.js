// The candidate beside the live model, and the switch from one to the other.

import { $, api, count, el, percent, prose, route } from "./common.js";
import { changeDetector, figure, folding, tableRow } from "./widgets.js";

const CLASSES = 10;
const PATIENCE_MS = 3600000; // comparing and switching can take minutes on a large ledger

const changed = changeDetector();
const fillClasses = folding($("changes").tBodies[0], CLASSES, $("changes"));
const points = (difference) => `${difference > 0 ? "+" : ""}${(100 * difference).toFixed(1)}`;
const setting = (value) => (value === true ? "on" : value ? String(value) : "off");
let model, compared;

export function open(name) {
  model = name;
  compared = undefined;
  $("comparison").hidden = true;
  say("");
}

export function update({ info }) {
  const { candidate, previous } = info ?? {};
  $("no-candidate").hidden = Boolean(candidate);
  $("sides").hidden = $("compare").hidden = $("promote").hidden = !candidate;
  $("rollback").hidden = !previous;
  if (changed([model, info?.documents, info?.settings, candidate])) describe(info);
  const pair = candidate && JSON.stringify([info.settings, candidate.features]);
  if (pair === compared) return;
  compared = pair;
  $("comparison").hidden = true;
  if (candidate) compare();
}

function describe(info) {
  const advice = `A candidate is this model's records, learned again with other features. To build one, run \`stream-nb rebuild --model ${model} --ngrams 2\``;
  $("no-candidate").replaceChildren(...prose(advice));
  if (!info?.candidate) return;
  const { features } = info.candidate;
  const differing = Object.keys(features).filter((name) => setting(features[name]) !== setting(info.settings[name]));
  const sizes = (key) => [info, info.candidate].map((side) => side[key].toLocaleString("en"));
  $("sides").tBodies[0].replaceChildren(
    ...differing.map((name) => tableRow(`--${name.replaceAll("_", "-")}`, setting(info.settings[name]), setting(features[name]))),
    tableRow("Messages learned", ...sizes("documents")),
    tableRow("Words", ...sizes("vocabulary")),
  );
}

function say(text, className = "quiet") {
  Object.assign($("candidate-status"), { textContent: text, className });
}

// Gives null if it failed, or if the page has moved to another model.
async function run(action, doing) {
  const asked = model;
  say(doing);
  $("switches").disabled = true;
  const result = await api(`${route(model)}/${action}`, {}, PATIENCE_MS).catch((error) => error);
  $("switches").disabled = false;
  if (asked !== model) return null;
  if (result instanceof Error) say(result.message, "error");
  else say(result.notices.join(" "));
  return result instanceof Error ? null : result;
}

async function compare() {
  const result = await run("compare", "Comparing…");
  if (!result) return;
  const { accuracy, difference, interval, documents, classes } = result;
  const verdict = interval[0] > 0 ? "The candidate is better" : interval[1] < 0 ? "The candidate is worse" : "No clear difference";
  const tested = `on ${count(documents, "held-out record")}`;
  $("scores").replaceChildren(
    figure("Live accuracy", percent(accuracy[0]), tested),
    figure("Candidate's accuracy", percent(accuracy[1]), "on the same records"),
    figure(verdict, `${points(difference)} points`, `95% interval ${interval.map(points).join(" to ")}`),
  );
  const largest = Object.entries(classes).sort((a, b) => Math.abs(b[1].difference) - Math.abs(a[1].difference));
  const change = (value) => el("span", { className: value < 0 ? "error" : "" }, points(value));
  fillClasses(largest.map(([label, one]) => tableRow(label, ...one.recall.map(percent), change(one.difference))));
  $("comparison").hidden = false;
}

async function switchTo(action, which) {
  if (confirm(`Make ${which} of ${model} the live model, for everyone?`)) await run(action, "Switching…");
}

$("compare").addEventListener("click", compare);
$("promote").addEventListener("click", () => switchTo("promote", "the candidate"));
$("rollback").addEventListener("click", () => switchTo("rollback", "the previous generation"));
