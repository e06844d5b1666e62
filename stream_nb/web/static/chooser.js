// The header's list of models, its search, and naming a new one.

import { $, api, attempt, count, el, route, say } from "./common.js";
import { changeDetector } from "./widgets.js";

const LISTED = 50;
const FRESH_MS = 15000; // listing reads the whole store
const TYPING_MS = 250;
const LEGAL = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,127}$/u;
const RULE = "A name has up to 128 letters, digits, dots, dashes and underscores.";

const changed = changeDetector();
let [names, readAt] = [[], 0];
let current, timer;

export const events = new EventTarget();
const pick = (name) => events.dispatchEvent(new CustomEvent("pick", { detail: name }));

// Gives the model to open if the address names none.
export async function read() {
  const typed = $("find-model").value.trim();
  const found = await api(`v1/models?${new URLSearchParams({ pattern: `*${typed}*`, limit: LISTED })}`);
  if (typed !== $("find-model").value.trim()) return found.default;
  [names, readAt] = [found.models, Date.now()];
  $("find-model").hidden = !typed && found.total <= LISTED;
  say($("found-models"), typed ? count(found.total, "match", "matches") : "");
  show(current);
  return names.includes(found.default) || found.total > LISTED ? found.default : (names[0] ?? found.default);
}

export const keepFresh = () => Date.now() - readAt > FRESH_MS && read();

export function show(model) {
  current = model;
  const listed = [...new Set([...names, ...(model ? [model] : [])])].sort();
  // Rebuilding the options would close the list under the user's pointer.
  if (changed(listed)) $("model").replaceChildren(...listed.map((name) => el("option", { value: name }, name)));
  $("model").value = model;
}

$("model").addEventListener("change", () => pick($("model").value));
$("find-model").addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(() => read().catch((error) => say($("found-models"), error.message, "error")), TYPING_MS);
});
$("find-model").addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const typed = $("find-model").value.trim();
  await read().catch((error) => say($("found-models"), error.message, "error"));
  if (names.length) pick(names.includes(typed) ? typed : names[0]);
});
$("new-model").addEventListener("click", () => {
  $("naming").hidden = !$("naming").hidden;
  $("name").focus();
});
$("naming").addEventListener("submit", async (event) => {
  event.preventDefault();
  const name = $("name").value.trim();
  if (!LEGAL.test(name)) return say($("name-error"), RULE, "error");
  // The server may have more against it. The model itself comes with its first lesson.
  const check = () => api(route(name)).catch((error) => (error.reason === "unknown_model" ? {} : error));
  if (!(await attempt($("name-error"), "", check))) return;
  $("naming").reset();
  $("naming").hidden = true;
  events.dispatchEvent(new CustomEvent("new", { detail: name }));
});
