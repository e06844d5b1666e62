// The list of this tab's latest lessons, each with its state and an Undo.

import { $, api, button, el, quiet, route } from "./common.js";
import { wordsOf } from "./evidence.js";
import { events, isOpen, lessons, undo } from "./lessons.js";
import { bold } from "./widgets.js";

const SHOWN = 5;
const VERBS = { pending: "Saving as", learned: "Learned as", undoing: "Taking back", undone: "Took back", failed: "Not learned as" };

let current;

// A reload forgets the words of a lesson, so they are read from the server again.
export async function open(model) {
  current = model;
  draw();
  const bare = lessons.filter((lesson) => lesson.model === model && lesson.words === undefined);
  if (!bare.length) return;
  const query = new URLSearchParams(bare.map(({ id }) => ["id", id]));
  const { records } = await api(`${route(model)}/records?${query}`).catch(() => ({ records: [] }));
  for (const record of records) for (const lesson of bare) if (lesson.id === record.id) lesson.words = wordsOf(record);
  draw();
}

function item(lesson) {
  const { state, label, model, note = "" } = lesson;
  const what = el("span", {}, `${VERBS[state]} `, bold(label), model === current ? "" : ` in ${model}`);
  const words = el("span", { className: "words", dir: "auto" }, lesson.words || lesson.id);
  const row = el("li", { className: state }, el("div", {}, words, what, " ", quiet(note)));
  if (state === "learned") row.append(button("Undo", (event) => event.detail < 2 && undo(lesson)));
  return row;
}

function draw() {
  const hadFocus = $("lessons").contains(document.activeElement);
  const shown = lessons.filter((lesson, at) => at < SHOWN || isOpen(lesson) || lesson.state === "failed");
  $("recent").hidden = !shown.length;
  $("lessons").replaceChildren(...shown.map(item));
  if (hadFocus) $("lessons").focus();
}

events.addEventListener("change", draw);
