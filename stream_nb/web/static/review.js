// The review queue: one message at a time, which the server holds for this tab so that no one else gets it.

import { answerRows, ranked } from "./answer_rows.js";
import { $, api, clock, count, kept, route, say } from "./common.js";
import { evidence, explain, fieldsOf, wordsOf } from "./evidence.js";
import { events, isOpen, lessons, teach, undo } from "./lessons.js";
import { showNeeds } from "./needs.js";
import { picker, takesSets } from "./picker.js";
import { statusChip } from "./statuses.js";

const CLAIMED = 5; // messages at a time: enough to hide the server's delay, and few enough to follow each lesson
const RENEW_MS = 30000; // well within the life of a claim
const EMPTY_MS = 2000; // between looks at an empty queue

// The tab's name for its claims is in storage only while the page reloads, so a duplicated tab gets its own.
const handedOver = kept(sessionStorage, "reviewer");
const reviewer = handedOver.get() ?? `page-${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
handedOver.set(null);
addEventListener("pagehide", () => handedOver.set(reviewer));
addEventListener("pageshow", () => handedOver.set(null));

// One model's work. `queue[0]` is on show, and `passed` has the ids that were labelled or skipped here, until the
// server's answers take that into account. `recalled` is the message that Undo brought back, without a claim.
let desk;
const rows = answerRows($("review-labels"), give, true);

export function open(model) {
  desk = { model, queue: [], passed: new Set(), skipped: [], waiting: null, askedAt: 0, isAsking: false, isDry: false };
  $("review-text").replaceChildren();
  draw();
}

export function enter() {
  desk.askedAt = 0;
  $("review").focus({ preventScroll: true });
}

export function update({ info }) {
  showNeeds($("review-needs"), info, "await_labels", "keep_text");
  $("review-desk").hidden = !info?.settings.await_labels;
  if (!$("review-desk").hidden && Date.now() - desk.askedAt > (desk.queue.length ? RENEW_MS : EMPTY_MS)) refill(desk);
}

async function refill(mine) {
  if (mine.isAsking) return;
  Object.assign(mine, { isAsking: true, askedAt: Date.now() });
  const release = [...mine.skipped];
  const request = { limit: CLAIMED, reviewer, ...(release.length ? { release } : {}) };
  const isSaving = (id) => lessons.some((lesson) => lesson.id === id && isOpen(lesson));
  const reported = [...mine.passed].filter((id) => !isSaving(id));
  try {
    const { records, waiting } = await api(`${route(mine.model)}/suggest`, request);
    mine.skipped = mine.skipped.filter((id) => !release.includes(id));
    for (const id of reported) mine.passed.delete(id);
    // The message on show stays under the reader's fingers, unless it has been labelled or its claim has ended.
    const shown = mine.queue.slice(0, 1).filter((one) => one === mine.recalled || records.some(({ id }) => id === one.id));
    const others = records.filter(({ id }) => !mine.passed.has(id) && id !== shown[0]?.id);
    Object.assign(mine, { queue: [...shown, ...others], waiting, problem: "", isDry: !records.length });
  } catch (error) {
    Object.assign(mine, { problem: error.message });
  }
  mine.isAsking = false;
  draw();
}

function draw() {
  const { queue, waiting, isDry, problem = "" } = desk;
  const empty = "Nothing to review. Messages that are tagged with an id come here, unless someone else has them.";
  $("review-count").textContent = waiting === null ? "" : `${count(waiting, "message")} waiting`;
  say($("review-status"), problem || (queue.length ? "" : isDry ? empty : "Looking…"), problem ? "error" : "quiet");
  if ($("review-card").contains(document.activeElement) && queue[0] !== desk.drawn) $("review").focus({ preventScroll: true });
  $("review-card").hidden = !queue.length;
  if (queue.length && queue[0] !== desk.drawn) drawMessage(queue[0]);
  desk.drawn = queue[0];
}

async function drawMessage(record) {
  const words = wordsOf(record);
  $("review-why").textContent = record.random ? "Random sample: it measures live accuracy" : "Chosen as worth a label";
  $("review-why").classList.toggle("random", record.random);
  $("review-about").textContent = [record.id, clock(record.ts), ...fieldsOf(record)].join(" · ");
  $("review-answer").replaceChildren();
  $("review-text").replaceChildren(...evidence(words));
  $("review-ask").textContent = takesSets() ? "Which labels are right?" : "Which label is right?";
  rows.show(ranked(record.probabilities), takesSets() ? record.suggested : null);
  other.reset();
  // The message can be labelled without its highlights.
  const prediction = words ? await explain(desk.model, words).catch(() => undefined) : undefined;
  if (record !== desk.drawn || !prediction) return;
  $("review-text").replaceChildren(...evidence(words, prediction));
  // The preview saw only the words, so its status is the message's only if that has nothing else.
  const isWhole = record.text !== undefined && !fieldsOf({ ...record, meta: {} }).length;
  if (isWhole && prediction.status !== "ok") $("review-answer").replaceChildren(statusChip(prediction.status, prediction.reason));
}

function pass() {
  const record = desk.queue.shift();
  desk.passed.add(record.id);
  draw();
  return record;
}

function give(label) {
  const record = pass();
  teach({ model: desk.model, id: record.id, label, words: wordsOf(record), from: "review", record });
}

function skip() {
  if (!desk.queue.length) return;
  desk.skipped.push(pass().id);
  desk.askedAt = 0;
  refill(desk);
}

function undoLast() {
  const stands = ({ state }) => state === "learned" || state === "pending";
  const last = lessons.find((lesson) => lesson.model === desk.model && lesson.from === "review" && stands(lesson));
  if (last) undo(last);
}

// A message whose lesson failed or was taken back is shown again, unless the server no longer has it.
events.addEventListener("settled", ({ detail: lesson }) => {
  if (lesson.model !== desk.model || lesson.from !== "review") return;
  if (lesson.state !== "learned") desk.passed.delete(lesson.id);
  if (lesson.state === "undone" && lesson.record) {
    desk.recalled = lesson.record;
    desk.queue = [lesson.record, ...desk.queue.filter(({ id }) => id !== lesson.id)];
    draw();
  }
  desk.askedAt = 0;
});

const other = $("review-other").appendChild(picker((label) => {
  $("review").focus({ preventScroll: true });
  rows.pick(label);
}));
other.addEventListener("keydown", (event) => event.key === "Escape" && $("review").focus());
$("skip").addEventListener("click", (event) => event.detail < 2 && skip());
$("undo-last").addEventListener("click", (event) => event.detail < 2 && undoLast());

document.addEventListener("keydown", (event) => {
  const isOurs = $("review-desk").offsetParent && !event.target.matches("input, select, textarea");
  if (!isOurs || event.isComposing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const row = desk.queue.length && /^[1-9]$/.test(event.key) && $("review-labels").children[event.key - 1];
  const keys = { s: skip, u: undoLast, "/": () => other.elements[0].focus() };
  // Enter on a button is that button's.
  if (takesSets() && desk.queue.length && !event.target.matches("button, a")) keys.enter = rows.save;
  const action = row ? () => row.click() : keys[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});
