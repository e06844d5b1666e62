// Chooses the model, asks for the token, and keeps both panels fresh.

import { $, api, count, el, route, token } from "./common.js";
import * as trial from "./trial.js";
import * as watch from "./watch.js";

const PERIOD_MS = 1000;
let model = null;
let listed = "";
let round = 0;
let timer;

function choose(name) {
  model = name;
  trial.open(name, refresh);
  watch.open(name, refresh);
}

function list(names) {
  // Rebuilding the options would close the list under the user's pointer.
  if (listed === JSON.stringify(names)) return;
  listed = JSON.stringify(names);
  $("model").replaceChildren(...names.map((name) => el("option", { value: name }, name)));
  $("model").value = model;
}

function show(info) {
  const labels = Object.keys(info?.classes ?? {});
  $("facts").textContent = info
    ? [
        `${count(info.documents, "message")} learned`,
        count(labels.length, "class", "classes"),
        count(info.vocabulary, "word"),
        `version ${info.version}`,
      ].join(" · ")
    : "Not created yet";
  trial.update(info ? info.version : null, labels);
}

async function load(current) {
  const { models, default: preferred } = await api("v1/models");
  if (!current()) return;
  const asked = new URLSearchParams(location.search).get("model");
  if (model === null) choose(asked || (models.includes(preferred) ? preferred : (models[0] ?? preferred)));
  list([...new Set([...models, model])].sort());
  const [info, drift] = models.includes(model)
    ? await Promise.all([api(route(model)), api(`${route(model)}/drift`)])
    : [null, null];
  if (!current()) return;
  show(info);
  watch.update(drift);
}

function lock(locked) {
  const changed = $("workspace").hidden !== locked || $("login").hidden === locked;
  $("login").hidden = !locked;
  $("workspace").hidden = $("chooser").hidden = $("facts").hidden = locked;
  $("login-error").textContent = locked && token.get() ? "The server refused that token." : "";
  if (changed) $(locked ? "token" : "message").focus();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const current = () => mine === round;
  const error = await load(current).catch((failure) => failure);
  if (!current()) return;
  const locked = error?.status === 401;
  const problem = error && !locked ? `${error.message} Trying again…` : "";
  if ($("problem").textContent !== problem) $("problem").textContent = problem;
  $("problem").hidden = !problem;
  if (!problem) lock(locked);
  if (!locked && !document.hidden) timer = setTimeout(refresh, PERIOD_MS);
}

$("model").addEventListener("change", () => {
  history.replaceState(null, "", `?${new URLSearchParams({ model: $("model").value })}`);
  choose($("model").value);
  refresh();
});
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set($("token").value);
  $("token").value = "";
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
