// Teaching and taking back. A lesson is tied to its model and message, whatever the page shows when the reply
// comes. Its `state` is pending, learned, undoing, undone or failed.

import { api, kept, route, serverTime } from "./common.js";

const REMEMBERED = 20;
const RETRY_MS = 2000;

const saved = kept(sessionStorage, "lessons", []);
let lastTime = 0;
let line = Promise.resolve(); // requests go one at a time, so that an Undo never overtakes its lesson

export const lessons = saved.get(); // newest first
export const events = new EventTarget(); // "change" at each step; "settled" once the server has answered
export const isOpen = ({ state }) => state === "pending" || state === "undoing";

function move(lesson, state, note = "") {
  Object.assign(lesson, { state, note });
  const learned = lessons.filter((one) => one.state === "learned").slice(0, REMEMBERED);
  saved.set(learned.map(({ model, id, label, ts, from, state }) => ({ model, id, label, ts, from, state })));
  events.dispatchEvent(new Event("change"));
  if (!isOpen(lesson)) events.dispatchEvent(new CustomEvent("settled", { detail: lesson }));
}

// Both requests are safe to repeat, so one whose fate is unknown is sent until the server answers.
async function insist(lesson, action, body) {
  for (;;) {
    try {
      return await api(`${route(lesson.model)}/${action}`, body);
    } catch (error) {
      if (error.status && error.status !== 503 && error.status !== 401) throw error;
      move(lesson, lesson.state, `${error.message} Trying again…`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

// `lesson` has a `model`, `id`, `label`, the `words` to show, and the view that it is `from`. Without `text`, the
// server labels the content that it holds. `after` is the time of a label that this one must outrank. A `change`
// adds or removes labels, where others may be doing the same.
export function teach(lesson, { text, after, change } = {}) {
  lastTime = Math.max(serverTime(), lastTime + 1, after ? Date.parse(after) + 1 : 0);
  lesson.ts = new Date(lastTime).toISOString();
  lessons.unshift(lesson);
  move(lesson, "pending");
  return (line = line.then(async () => {
    try {
      const { notices = [] } = await insist(lesson, "learn", { id: lesson.id, ts: lesson.ts, text, ...(change ?? { label: lesson.label }) });
      move(lesson, notices.length ? "failed" : "learned", notices.join(" "));
    } catch (error) {
      move(lesson, "failed", error.message);
    }
  }));
}

// Takes a lesson, or a listed record with its `model`. Naming its time spares any other label of
// that id, such as one that a colleague has given since.
export function undo(given) {
  const isSame = (one) => one.model === given.model && one.id === given.id && Date.parse(one.ts) === Date.parse(given.ts);
  if (!lessons.some(isSame)) lessons.unshift({ ...given, state: "learned" });
  const lesson = lessons.find(isSame);
  return (line = line.then(async () => {
    if (lesson.state !== "learned") return;
    move(lesson, "undoing");
    const until = new Date(Date.parse(lesson.ts) + 1).toISOString();
    try {
      const { restored, superseded } = await insist(lesson, "revert", { id: lesson.id, since: lesson.ts, until });
      move(lesson, "undone", restored ? "Its earlier label is back." : superseded ? "A later label stays." : "");
    } catch (error) {
      move(lesson, error.reason === "nothing_selected" ? "undone" : "learned", error.status === 404 ? "" : error.message);
    }
  }));
}

addEventListener("beforeunload", (event) => lessons.some(isOpen) && event.preventDefault());
