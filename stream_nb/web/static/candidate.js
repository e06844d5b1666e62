// The candidate beside the live model, and the switch from one to the other.

import { $, api, ask, attempt, cancel, count, el, PATIENCE_MS, percent, route, say } from "./common.js";
import { changeDetector, figure, folding, tableRow } from "./widgets.js";

const CLASSES = 10;

const changed = changeDetector();
const fillClasses = folding($("changes").tBodies[0], CLASSES, $("changes"));
const points = (difference) => `${difference > 0 ? "+" : ""}${(100 * difference).toFixed(1)}`;
const setting = (value) => (value === true ? "on" : value ? String(value) : "off");
let model, compared, shown;

export function open(name) {
  model = name;
  compared = undefined;
  cancel($("candidate-status"));
  cancel($("compare-status"));
  update({ info: null });
}

export function update({ info }) {
  const { candidate, previous } = info ?? {};
  shown = info;
  $("build").hidden = !info;
  $("sides").hidden = $("compare").hidden = $("promote").hidden = !candidate;
  $("rollback").hidden = !previous;
  if (changed([model, info?.documents, info?.settings, candidate])) describe(info);
  const pair = candidate && JSON.stringify([info.settings, candidate.features, candidate.documents, candidate.vocabulary]);
  if (pair === compared) return;
  compared = pair;
  $("comparison").hidden = true;
  cancel($("compare-status"));
  if (candidate) compare();
}

function describe(info) {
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

const post = (action, body = {}) => api(`${route(model)}/${action}`, body, PATIENCE_MS);

async function change(action, body, doing, done) {
  $("switches").disabled = $("building").disabled = true;
  const result = await attempt($("candidate-status"), doing, () => post(action, body));
  $("switches").disabled = $("building").disabled = false;
  if (!result) return;
  say($("candidate-status"), [done, ...result.notices].join(" "));
  $("candidate-status").focus();
}

async function compare() {
  const result = await attempt($("compare-status"), "Comparing…", () => post("compare"));
  if (!result) return;
  say($("compare-status"), result.notices.join(" "));
  const { accuracy, difference, interval, documents, classes } = result;
  const verdict = interval[0] > 0 ? "The candidate is better" : interval[1] < 0 ? "The candidate is worse" : "No clear difference";
  const tested = `on ${count(documents, "held-out record")}`;
  $("scores").replaceChildren(
    figure("Live accuracy", percent(accuracy[0]), tested),
    figure("Candidate's accuracy", percent(accuracy[1]), "on the same records"),
    figure(verdict, `${points(difference)} points`, `95% interval ${interval.map(points).join(" to ")}`),
  );
  const largest = Object.entries(classes).sort((a, b) => Math.abs(b[1].difference) - Math.abs(a[1].difference));
  const moved = (value) => el("span", { className: value < 0 ? "error" : "" }, points(value));
  fillClasses(largest.map(([label, one]) => tableRow(label, ...one.recall.map(percent), moved(one.difference))));
  $("comparison").hidden = false;
}

const loses = (role, which) => (shown[role] ? ` That deletes ${which}, which has ${count(shown[role].documents, "message")}.` : "");

$("compare").addEventListener("click", compare);
$("promote").addEventListener("click", () => {
  if (!ask(`Make the candidate of ${model} the live model, for everyone?${loses("previous", "the previous model")}`)) return;
  change("promote", {}, "Switching…", "The candidate is now the live model. Roll back undoes that.");
});
$("rollback").addEventListener("click", () => {
  if (!ask(`Make the previous model of ${model} live again, for everyone?${loses("candidate", "the present candidate")}`)) return;
  change("rollback", {}, "Switching…", "The previous model is live again. The one that it replaced is now the candidate.");
});
$("build").addEventListener("submit", (event) => {
  event.preventDefault();
  const chosen = [...new FormData($("build"))].filter(([, value]) => value.trim());
  const body = Object.fromEntries(chosen.map(([name, value]) => [name, /^\d+$/.test(value) ? Number(value) : value.trim()]));
  if (shown.candidate && !ask(`Build a new candidate of ${model}?${loses("candidate", "the present one")}`)) return;
  change("rebuild", body, "Building…", "The candidate is built.");
});
