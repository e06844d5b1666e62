// A lead's view: each person's labels, and the log of who changed the model.

import { $, api, attempt, button, cancel, clock, el, PATIENCE_MS, percent, quiet, route, say } from "./common.js";
import { undoAll } from "./undoing.js";
import { tableRow } from "./widgets.js";

let model, isDue;

export function open(name) {
  model = name;
  isDue = true;
  cancel($("team-status"));
  cancel($("people-status"));
  draw([], []);
}

export function enter() {
  isDue = true;
}

export function update({ info }) {
  if (!info) return say($("team-status"), "This model does not exist yet.");
  if (!isDue) return;
  isDue = false;
  load();
}

async function load() {
  const get = (path) => api(`${route(model)}/${path}`, undefined, PATIENCE_MS);
  const found = await attempt($("team-status"), "Counting…", () => Promise.all([get("people"), get("log")]));
  if (!found) return;
  const [{ people }, { entries }] = found;
  say($("team-status"), people.length ? "" : "No label has a giver's name yet.");
  draw(people, entries);
}

function person({ name, labels, corrected }) {
  const takeBack = button("Take all back…", async () => (await undoAll($("people-status"), "revert", model, { by: name })) && load());
  takeBack.ariaLabel = `Take all back: ${name}`;
  return tableRow(name, labels.toLocaleString("en"), `${corrected.toLocaleString("en")} (${percent(corrected / labels)})`, takeBack);
}

function entry({ ts, by, action, options, counts }) {
  const details = [...options, ...Object.entries(counts).map(([name, number]) => `${number} ${name}`)];
  return el("li", {}, el("span", {}, el("b", {}, by), ` ${action} `, quiet([clock(ts), ...details].join(" · "))));
}

function draw(people, entries) {
  $("people").hidden = !people.length;
  $("people").tBodies[0].replaceChildren(...people.map(person));
  $("changes-log").hidden = !entries.length;
  $("log").replaceChildren(...entries.map(entry));
}
