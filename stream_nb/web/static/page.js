// Chooses the model and the view, asks for the token, and keeps what is shown fresh.

import * as candidate from "./candidate.js";
import { $, api, count, el, route, token } from "./common.js";
import * as doubtful from "./doubtful.js";
import * as learned from "./learned.js";
import { events } from "./lessons.js";
import { setLabels } from "./picker.js";
import * as quality from "./quality.js";
import * as recent from "./recent.js";
import * as review from "./review.js";
import * as trial from "./trial.js";
import * as watch from "./watch.js";
import { changeDetector } from "./widgets.js";

const PERIOD_MS = 1000;
const STALE_MS = 3000; // without an answer

// A panel has `open(model)`. While its view is shown, it gets `update({info, drift, isCurrent})` each period, with
// nulls if the model does not exist. It may have `enter()`, for when its view comes up.
const VIEWS = { live: [trial, watch], review: [review], doubtful: [doubtful], learned: [learned], quality: [quality], candidate: [candidate] };

const namesChanged = changeDetector();
let model = null;
let round = 0;
let timer, staleTimer;

const view = () => (Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "live");

function choose(name) {
  model = name;
  for (const panel of [...Object.values(VIEWS).flat(), recent]) panel.open(name);
}

function switchModel(name) {
  history.replaceState(null, "", `?${new URLSearchParams({ model: name })}${location.hash}`);
  choose(name);
  refresh();
}

function showView() {
  for (const name of Object.keys(VIEWS)) $(`view-${name}`).hidden = name !== view();
  for (const link of $("views").children) link.ariaCurrent = link.hash === `#${view()}` ? "page" : null;
  for (const panel of VIEWS[view()]) panel.enter?.();
}

function list(names) {
  // Rebuilding the options would close the list under the user's pointer.
  if (!namesChanged([names, model])) return;
  $("model").replaceChildren(...names.map((name) => el("option", { value: name }, name)));
  $("model").value = model;
}

function showFacts(info) {
  const facts = info && [
    `${count(info.documents, "message")} learned`,
    count(Object.keys(info.classes).length, "class", "classes"),
    count(info.vocabulary, "word"),
    `version\u00a0${info.version}`,
  ];
  $("facts").textContent = facts?.join(" · ") ?? "Not created yet";
}

async function load(isCurrent) {
  const { models, default: preferred } = await api("v1/models");
  if (!isCurrent()) return;
  const asked = new URLSearchParams(location.search).get("model");
  if (model === null) choose(asked || (models.includes(preferred) ? preferred : (models[0] ?? preferred)));
  list([...new Set([...models, model])].sort());
  const [info, drift] = models.includes(model)
    ? await Promise.all([api(route(model)), api(`${route(model)}/drift`)])
    : [null, null];
  if (!isCurrent()) return;
  showFacts(info);
  setLabels(info);
  await Promise.all(VIEWS[view()].map((panel) => panel.update({ info, drift, isCurrent })));
}

function lock(locked) {
  const changed = $("workspace").hidden !== locked || $("login").hidden === locked;
  $("login").hidden = !locked;
  $("workspace").hidden = $("chooser").hidden = $("facts").hidden = locked;
  $("login-error").textContent = locked && token.get() ? "The server refused that token." : "";
  if (changed && locked) $("token").focus();
  else if (changed) showView();
}

function warn(problem) {
  if ($("problem").textContent !== problem) $("problem").textContent = problem;
  $("problem").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

async function refresh() {
  clearTimeout(timer);
  staleTimer ??= setTimeout(warn, STALE_MS, "The server is slow to answer, so these figures are out of date.");
  const mine = ++round;
  const isCurrent = () => mine === round;
  const error = await load(isCurrent).catch((failure) => failure);
  if (!isCurrent()) return;
  clearTimeout(staleTimer);
  staleTimer = undefined;
  const locked = error?.status === 401;
  warn(error && !locked ? `${error.message} Trying again…` : "");
  if (!error || locked) lock(locked);
  if (!locked && !document.hidden) timer = setTimeout(refresh, PERIOD_MS);
}

$("model").addEventListener("change", () => switchModel($("model").value));
$("new-model").addEventListener("click", () => {
  $("naming").hidden = !$("naming").hidden;
  $("name").focus();
});
$("naming").addEventListener("submit", async (event) => {
  event.preventDefault();
  const name = $("name").value.trim();
  // The server knows which names are legal. The model itself comes with its first lesson.
  const error = await api(route(name)).then(() => null, (failure) => (failure.status === 404 ? null : failure));
  $("name-error").textContent = error?.message ?? "";
  if (error) return;
  $("naming").reset();
  $("naming").hidden = true;
  switchModel(name);
  location.hash = "live";
  showView();
});
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set($("token").value);
  $("token").value = "";
  refresh();
});
addEventListener("hashchange", () => {
  if (model === null) return;
  showView();
  refresh();
});
// After the panels' own listeners, which note what the lesson has outdated.
events.addEventListener("settled", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
