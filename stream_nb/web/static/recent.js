// The list of this tab's latest lessons, each with its state and an Undo.

import { $, api, button, el, quiet, route } from "./common.js";
import { wordsOf } from "./evidence.js";
import { dismiss, events, isOpen, lessons, undo } from "./lessons.js";
import { bold } from "./widgets.js";

const SHOWN = 5;
const MOST_READ = 50;
const VERBS = { pending: "Saving as", learned: "Learned as", undoing: "Taking back", undone: "Took back", failed: "Not learned as", outdated: "Not yet learned as" };

let current;

export function open(model) {
  current = model;
  draw();
  readWords(); // a reload forgets them
}

// After an erasure, a lesson keeps only such words as the server still has.
export function forgetErased() {
  for (const lesson of lessons) if (lesson.model === current) lesson.words = lesson.record = lesson.override = undefined;
  open(current);
}

async function readWords() {
  const bare = lessons.filter((lesson) => lesson.model === current && lesson.words === undefined).slice(0, MOST_READ);
  if (!bare.length) return;
  const query = new URLSearchParams(bare.map(({ id }) => ["id", id]));
  const { records } = await api(`${route(current)}/records?${query}`).catch(() => ({ records: [] }));
  for (const record of records) for (const lesson of bare) if (lesson.id === record.id) lesson.words = wordsOf(record);
  draw();
}

function item(lesson) {
  const { state, label, model, note = "" } = lesson;
  const what = el("span", {}, `${VERBS[state]} `, bold(label), model === current ? "" : ` in ${model}`);
  const words = el("span", { className: "words", dir: "auto" }, lesson.words || lesson.id);
  const row = el("li", { className: state }, el("div", {}, words, what, " ", quiet(note)));
  if (state === "learned") row.append(button("Undo", (event) => event.detail < 2 && undo(lesson)));
  if (state === "outdated") {
    const mine = lesson.override ? [button("Use mine", lesson.override)] : [];
    row.append(el("div", { className: "actions" }, button("Keep theirs", () => dismiss(lesson)), ...mine));
  }
  return row;
}

function draw() {
  const hadFocus = $("lessons").contains(document.activeElement);
  const shown = lessons.filter((lesson, at) => at < SHOWN || isOpen(lesson) || ["failed", "outdated"].includes(lesson.state));
  $("recent").hidden = !shown.length;
  $("lessons").replaceChildren(...shown.map(item));
  if (hadFocus) $("lessons").focus();
}

events.addEventListener("change", draw);
