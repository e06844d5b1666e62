// A search of what was learned, with each record's history. It is read from the server, so Undo outlives a reload.

import { $, button, clock, count, el, labelText, quiet, route } from "./common.js";
import { fieldsOf, wordsOf } from "./evidence.js";
import { events, teach, undo } from "./lessons.js";
import { showNeeds } from "./needs.js";
import { changeButton, fill, loader, recordItem } from "./record_list.js";
import { bold, changeDetector } from "./widgets.js";

const STEP = 25;
const MOST = 1000; // records in a reply

const load = loader($("learned-status"));
const labelsChanged = changeDetector();
let model, limit, isDue;

export function open(name) {
  model = name;
  limit = STEP;
  isDue = true;
  $("search").reset();
  fill($("records"), []);
  $("learned-status").textContent = "";
  $("older").hidden = true;
}

export const enter = () => (isDue = true);

export function update({ info }) {
  showNeeds($("learned-needs"), info, "keep_text");
  $("search").hidden = !info;
  const labels = Object.keys(info?.classes ?? {}).sort();
  if (labelsChanged(labels)) {
    const select = $("search").elements.label;
    const chosen = select.value;
    select.replaceChildren(new Option("Any label", ""), ...labels.map((label) => new Option(label, label)));
    select.value = labels.includes(chosen) ? chosen : "";
  }
  if (isDue && info) search();
}

async function search() {
  isDue = false;
  const asked = model;
  const selectors = [...new FormData($("search"))].filter(([, value]) => value.trim());
  const found = await load(`${route(model)}/records?${new URLSearchParams([...selectors, ["limit", limit]])}`);
  if (!found || asked !== model) return;
  const size = count(found.records.length, "record");
  $("learned-status").textContent = found.more ? `The newest ${size}` : found.records.length ? size : "Nothing matches.";
  $("older").hidden = !found.more || limit >= MOST;
  fill($("records"), found.records.map(item));
}

function pastLabel(past) {
  const what = el(past.reverted ? "s" : "b", {}, past.label === null ? "retracted" : labelText(past.label));
  const notes = [clock(past.ts), past.label_source, ...fieldsOf(past), ...(past.reverted ? ["taken back"] : [])];
  return el("li", {}, what, " ", quiet(notes.join(" · ")));
}

function item(record) {
  const { id, label, ts, history } = record;
  const lesson = { model, id, words: wordsOf(record), from: "learned" };
  const relabel = (better, change) => better === String(label) || teach({ ...lesson, label: better }, { after: ts, change });
  const takeBack = button("Undo", (event) => event.detail < 2 && undo({ ...lesson, label, ts }));
  const verdict = [bold(label), record.label_source === "auto" ? quiet(" automatic") : ""];
  const past = el("ul", { className: "history", ariaLabel: "Other labels" }, ...history.map(pastLabel));
  return recordItem(record, verdict, [changeButton("Change…", record, relabel), takeBack], past);
}

$("search").addEventListener("submit", (event) => {
  event.preventDefault();
  limit = STEP;
  search();
});
$("search").elements.label.addEventListener("change", () => $("search").requestSubmit());
$("older").addEventListener("click", () => {
  limit = Math.min(2 * limit, MOST);
  search();
});
events.addEventListener("settled", () => (isDue = true));
