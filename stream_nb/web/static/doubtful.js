// The learned labels that are probably wrong, likeliest first.

import { $, api, attempt, button, cancel, count, labelText, PATIENCE_MS, percent, route, say } from "./common.js";
import { wordsOf } from "./evidence.js";
import { events, teach } from "./lessons.js";
import { showNeeds } from "./needs.js";
import { changeButton, fill, recordItem } from "./record_list.js";
import { bold } from "./widgets.js";

const SHOWN = 30;

let model, records, total, isDue;

export function open(name) {
  model = name;
  records = [];
  isDue = true;
  fill($("doubts"), []);
  cancel($("doubtful-status"));
}

export function enter() {
  isDue = true;
}

export function update({ info }) {
  showNeeds($("doubtful-needs"), info, "keep_text");
  if (isDue && info) audit();
}

async function audit() {
  isDue = false;
  const path = `${route(model)}/audit?limit=${SHOWN}`;
  const found = await attempt($("doubtful-status"), "Looking…", () => api(path, undefined, PATIENCE_MS));
  if (!found) return;
  ({ records, total } = found);
  draw();
}

function draw() {
  const size = total > records.length ? `${records.length} of ${count(total, "label")}` : count(total, "label");
  say($("doubtful-status"), total ? size : "No label looks wrong.");
  fill($("doubts"), records.map(item));
}

function item(record) {
  const { id, label, suggested, confidence } = record;
  function leave() {
    records = records.filter((other) => other !== record);
    total--;
    draw();
  }
  function relabel(better, change) {
    const keep = !change && labelText(better) === labelText(label);
    teach({ model, id, label: better, words: wordsOf(record), from: "doubtful" }, { after: record.ts, change, keep });
    leave();
  }
  const verdict = ["Labelled ", bold(label), ", but looks like ", bold(suggested)];
  // The next record moves up under a double click's second half.
  const accept = button(`Change to ${labelText(suggested)}`, (event) => event.detail < 2 && relabel(suggested), "offer");
  const actions = [accept, button("Keep", (event) => event.detail < 2 && relabel(label)), changeButton("Other…", record, relabel)];
  return recordItem(record, [...verdict, ` (${percent(confidence)})`], actions);
}

events.addEventListener("settled", ({ detail }) => {
  isDue ||= detail.state !== "learned" || !records.length;
});
