// A search of what was learned, with each record's history. It is read from the server, so Undo outlives a reload.

import { $, api, attempt, button, cancel, clock, count, el, labelText, PATIENCE_MS, quiet, route, say } from "./common.js";
import { fieldsOf, wordsOf } from "./evidence.js";
import { events, mayUndo, teach, undo } from "./lessons.js";
import { showNeeds } from "./needs.js";
import { changeButton, fill, recordItem } from "./record_list.js";
import { undoAll } from "./undoing.js";
import { bold, changeDetector } from "./widgets.js";

const STEP = 25;
const MOST = 1000; // records in a reply

const labelsChanged = changeDetector();
let model, size, limit, isDue;
let searched = []; // the selectors of the list that is on show

export function open(name) {
  model = name;
  limit = STEP;
  isDue = true;
  $("search").reset();
  fill($("records"), []);
  cancel($("learned-status"));
  cancel($("bulk-status"));
  $("older").hidden = $("bulk").hidden = true;
}

export function enter() {
  isDue = true;
}

export function forgetErased() {
  fill($("records"), []);
  isDue = true;
}

export function update({ info }) {
  showNeeds($("learned-needs"), info, "keep_text");
  $("search").hidden = !info;
  size = info?.records;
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
  const selectors = [...new FormData($("search"))].filter(([, value]) => value.trim());
  const list = (...more) => api(`${route(model)}/records?${new URLSearchParams([...selectors, ...more])}`, undefined, PATIENCE_MS);
  const counting = ["count", selectors.length > 0];
  $("bulk").hidden = true;
  const lists = await attempt($("learned-status"), "Looking…", () =>
    Promise.all([list(["limit", limit], counting), selectors.length ? list(["awaiting", true], ["limit", STEP], counting) : null]),
  );
  if (!lists) return;
  const [found, awaiting] = lists;
  const total = count(found.total ?? size, "record");
  const shown = found.more ? `The newest ${found.records.length} of ${total}` : total;
  const waits = awaiting?.total ? `, and ${count(awaiting.total, "awaiting message")}` : "";
  const isEmpty = !found.records.length && !waits;
  say($("learned-status"), isEmpty ? "Nothing matches." : shown + waits);
  searched = selectors;
  $("bulk").hidden = isEmpty || !selectors.length;
  $("older").hidden = !found.more || limit >= MOST;
  const waiting = (record) => recordItem(record, [quiet("It waits for a label.")], []);
  fill($("records"), [...found.records.map(item), ...(awaiting?.records ?? []).map(waiting)]);
}

async function undoFound(action) {
  const { where, ...selectors } = Object.fromEntries(searched);
  if (where) selectors.where = { [where.split("=")[0]]: where.slice(where.indexOf("=") + 1) };
  if (await undoAll($("bulk-status"), action, model, selectors)) search();
}

function pastLabel(past) {
  const what = el(past.reverted ? "s" : "b", {}, past.label === null ? "retracted" : labelText(past.label));
  const notes = [clock(past.ts), past.by ? `by ${past.by}` : past.label_source, ...fieldsOf(past), ...(past.reverted ? ["taken back"] : [])];
  return el("li", {}, what, " ", quiet(notes.join(" · ")));
}

function item(record) {
  const { id, label, ts, by, history } = record;
  const lesson = { model, id, words: wordsOf(record), from: "learned" };
  const relabel = (better, change) => better === String(label) || teach({ ...lesson, label: better }, { after: ts, change });
  const takeBack = button("Undo", (event) => event.detail < 2 && undo({ ...lesson, label, ts, by }));
  const verdict = [bold(label), record.label_source === "auto" ? quiet(" automatic") : ""];
  const past = el("ul", { className: "history", ariaLabel: "Other labels" }, ...history.map(pastLabel));
  return recordItem(record, verdict, [changeButton("Change…", record, relabel), ...(mayUndo(record) ? [takeBack] : [])], past);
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
$("revert-found").addEventListener("click", () => undoFound("revert"));
$("erase-found").addEventListener("click", () => undoFound("erase"));
events.addEventListener("settled", enter);
