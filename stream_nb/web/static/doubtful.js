// The learned labels that are probably wrong, likeliest first.

import { $, button, count, kept, labelText, percent, route } from "./common.js";
import { wordsOf } from "./evidence.js";
import { events, teach } from "./lessons.js";
import { showNeeds } from "./needs.js";
import { changeButton, fill, loader, recordItem } from "./record_list.js";
import { bold } from "./widgets.js";

const SHOWN = 30;
const REMEMBERED = 900; // with SHOWN, within the 1,000 records of a reply

const confirmed = kept(localStorage, "confirmed", []); // [model, id, label] of what this browser chose to keep
const load = loader($("doubtful-status"));
let model, records, isDue;

export function open(name) {
  model = name;
  records = [];
  isDue = true;
  fill($("doubts"), []);
  $("doubtful-status").textContent = "";
}

export const enter = () => (isDue = true);

export function update({ info }) {
  showNeeds($("doubtful-needs"), info, "keep_text");
  if (isDue && info) audit();
}

async function audit() {
  isDue = false;
  const asked = model;
  const settled = confirmed.get().filter(([name]) => name === model);
  const found = await load(`${route(model)}/audit?limit=${SHOWN + settled.length}`);
  if (!found || asked !== model) return;
  const isSettled = (record) => settled.some(([, id, label]) => id === record.id && labelText(label) === labelText(record.label));
  records = found.records.filter((record) => !isSettled(record)).slice(0, SHOWN);
  draw();
}

function draw() {
  $("doubtful-status").textContent = records.length ? count(records.length, "label") : "No label looks wrong.";
  fill($("doubts"), records.map(item));
}

function item(record) {
  const { id, label, suggested, confidence } = record;
  function leave() {
    records = records.filter((other) => other !== record);
    isDue ||= !records.length;
    draw();
  }
  function relabel(better, change) {
    if (better === String(label)) return keep();
    teach({ model, id, label: better, words: wordsOf(record), from: "doubtful" }, { after: record.ts, change });
    leave();
  }
  function keep() {
    confirmed.set([...confirmed.get(), [model, id, label]].slice(-REMEMBERED));
    leave();
  }
  const verdict = ["Labelled ", bold(label), ", but looks like ", bold(suggested)];
  // The next record moves up under a double click's second half.
  const accept = button(`Change to ${labelText(suggested)}`, (event) => event.detail < 2 && relabel(suggested), "offer");
  const actions = [accept, button("Keep", (event) => event.detail < 2 && keep()), changeButton("Other…", record, relabel)];
  return recordItem(record, [...verdict, ` (${percent(confidence)})`], actions);
}

events.addEventListener("settled", ({ detail }) => (isDue ||= detail.state !== "learned" || !records.length));
