// Chooses the model and the view, asks for the token, and keeps what is shown fresh.

import * as candidate from "./candidate.js";
import * as chooser from "./chooser.js";
import { $, api, count, me, ownName, route, say, token } from "./common.js";
import * as doubtful from "./doubtful.js";
import * as learned from "./learned.js";
import { events } from "./lessons.js";
import * as overview from "./overview.js";
import { setLabels } from "./picker.js";
import * as quality from "./quality.js";
import * as recent from "./recent.js";
import * as review from "./review.js";
import * as team from "./team.js";
import * as trial from "./trial.js";
import * as watch from "./watch.js";

const PERIOD_MS = 1000;
const STALE_MS = 3000; // without an answer

// A panel has `open(model)`. While its view is shown, it gets `update({info, drift, isCurrent})` each period, with
// nulls if the model does not exist. It may have `enter()`, for when its view comes up.
const VIEWS = {
  live: [trial, watch],
  review: [review],
  doubtful: [doubtful],
  learned: [learned],
  quality: [quality],
  candidate: [candidate],
  team: [team],
  overview: [overview],
};

const erasures = new Map(); // by model, as last seen
let model = null;
let round = 0;
let timer, staleTimer, preferred;

function view() {
  const link = [...$("views").children].find(({ hash }) => hash === location.hash);
  return link && (me.role === "admin" || !link.matches(".admin")) ? link.hash.slice(1) : "live";
}

const addressed = () => new URLSearchParams(location.search).get("model") || preferred;

function choose(name) {
  model = name;
  chooser.show(name);
  $("facts").textContent = "";
  for (const panel of [...Object.values(VIEWS).flat(), recent]) panel.open(name);
}

function switchModel(name, hash = location.hash) {
  history.pushState(null, "", `?${new URLSearchParams({ model: name })}${hash}`);
  choose(name);
  refresh();
}

function showView() {
  for (const name of Object.keys(VIEWS)) $(`view-${name}`).hidden = name !== view();
  for (const link of $("views").children) link.ariaCurrent = link.hash === `#${view()}` ? "page" : null;
  for (const panel of VIEWS[view()]) panel.enter?.();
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

async function signIn() {
  const holder = await api("v1/me");
  if (holder.role === "tag") throw Object.assign(new Error("That token can only tag."), { reason: "tag_only" });
  preferred = await chooser.read();
  Object.assign(me, holder);
  document.body.classList.toggle("leads", me.role === "admin");
  $("own-name").value = me.name ?? ownName.get();
  $("own-name").readOnly = me.name !== null;
  $("sign-out").hidden = !token.get();
}

// No panel may go on showing the text of what has been erased.
function noticeErasures({ erased }) {
  const before = erasures.get(model) ?? erased;
  erasures.set(model, erased);
  if (erased === before) return;
  recent.forgetErased();
  for (const panel of [review, doubtful]) panel.open(model);
  learned.forgetErased();
}

async function load(isCurrent) {
  if (!me.role) await signIn();
  if (!isCurrent()) return;
  if (model === null) choose(addressed());
  const orNone = (error) => (error.reason === "unknown_model" ? [null, null] : Promise.reject(error));
  const [info, drift] = await Promise.all([api(route(model)), api(`${route(model)}/drift`), chooser.keepFresh()]).catch(orNone);
  if (!isCurrent()) return;
  if (info) noticeErasures(info);
  showFacts(info);
  setLabels(info);
  await Promise.all(VIEWS[view()].map((panel) => panel.update({ info, drift, isCurrent })));
}

function lock(refusal) {
  const locked = Boolean(refusal);
  const changed = $("workspace").hidden !== locked || $("login").hidden === locked;
  $("login").hidden = !locked;
  $("workspace").hidden = $("chooser").hidden = $("facts").hidden = $("who").hidden = locked;
  const why = refusal?.status === 401 ? "The server refused that token." : refusal?.message;
  say($("login-error"), locked && token.get() ? why : "", "error");
  if (locked) me.role = null;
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
  const locked = error?.status === 401 || error?.reason === "tag_only";
  warn(error && !locked ? `${error.message} Trying again…` : "");
  if (me.role || locked) lock(locked && error);
  if (!locked && !document.hidden) timer = setTimeout(refresh, PERIOD_MS);
}

chooser.events.addEventListener("pick", ({ detail }) => switchModel(detail));
chooser.events.addEventListener("new", ({ detail }) => {
  switchModel(detail, "#live");
  showView();
});
$("own-name").addEventListener("change", () => {
  ownName.set($("own-name").value.trim().replace(/\s+/g, " ") || ownName.get());
  $("own-name").value = ownName.get();
});
$("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.replace(location.pathname);
});
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set($("token").value);
  $("token").value = "";
  refresh();
});
addEventListener("popstate", () => {
  if (model === null) return;
  if (addressed() !== model) choose(addressed());
  showView();
  refresh();
});
// After the panels' own listeners, which note what the lesson has outdated.
events.addEventListener("settled", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
