// Teaching and taking back. A lesson is tied to its model and message, whatever the page shows when the reply
// comes. Its `state` is pending, learned, undoing, undone, failed, or outdated by someone else's label.

import { api, clock, kept, labelText, me, myName, route, serverTime } from "./common.js";

const REMEMBERED = 20;
const RETRY_MS = 2000;

const saved = kept(sessionStorage, "lessons", []);
let lastTime = 0;
let line = Promise.resolve(); // requests go one at a time, so that an Undo never overtakes its lesson

export const lessons = saved.get(); // newest first
export const events = new EventTarget(); // "change" at each step; "settled" once the server has answered
export const isOpen = ({ state }) => state === "pending" || state === "undoing";
export const mayUndo = ({ by }) => me.role === "admin" || by === myName();

function inLine(work) {
  line = line.then(work);
  return line;
}

function move(lesson, state, note = "") {
  Object.assign(lesson, { state, note });
  const learned = lessons.filter((one) => one.state === "learned").slice(0, REMEMBERED);
  saved.set(learned.map(({ model, id, label, ts, by, from, state }) => ({ model, id, label, ts, by, from, state })));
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
// server labels the content that it holds. `after` is the time of the label that was on show. A `change` adds or
// removes labels, where others may be doing the same. With `keep`, it confirms the label that is there.
export function teach(lesson, how = {}) {
  const { text, after, change, keep = false } = how;
  lastTime = Math.max(serverTime(), lastTime + 1, after ? Date.parse(after) + 1 : 0);
  Object.assign(lesson, { ts: new Date(lastTime).toISOString(), by: myName() });
  lessons.unshift(lesson);
  move(lesson, "pending");
  return inLine(async () => {
    const own = lessons.find((one) => one.model === lesson.model && one.id === lesson.id && one.state === "learned");
    const seen = own && !(Date.parse(after) >= Date.parse(own.ts)) ? own.ts : (after ?? "none");
    const record = { id: lesson.id, ts: lesson.ts, text, ...(change ?? { label: lesson.label }) };
    try {
      const { notices = [] } = await insist(lesson, `learn?${new URLSearchParams({ seen, keep })}`, record);
      move(lesson, notices.length ? "failed" : "learned", notices.join(" "));
    } catch (error) {
      if (error.reason === "outdated") await showNewer(lesson, how, error);
      else move(lesson, "failed", error.message);
    }
  });
}

async function showNewer(lesson, how, error) {
  const path = `${route(lesson.model)}/records?${new URLSearchParams({ id: lesson.id })}`;
  const [newer] = (await api(path).catch(() => null))?.records ?? [];
  if (!newer) return move(lesson, "failed", error.message);
  lesson.override = () => teach(dismiss(lesson), { ...how, after: newer.ts });
  move(lesson, "outdated", `${newer.by ?? "Someone"} labelled it ${labelText(newer.label)} at ${clock(newer.ts)}.`);
}

export function dismiss(lesson) {
  lessons.splice(lessons.indexOf(lesson), 1);
  events.dispatchEvent(new Event("change"));
  return lesson;
}

// Takes a lesson, or a listed record with its `model`. Naming its time and giver spares any other label of
// that id, such as the same one from a colleague.
export function undo(given) {
  const isSame = (one) => one.model === given.model && one.id === given.id && Date.parse(one.ts) === Date.parse(given.ts);
  if (!lessons.some(isSame)) lessons.unshift({ ...given, state: "learned" });
  const lesson = lessons.find(isSame);
  return inLine(async () => {
    if (lesson.state !== "learned") return;
    move(lesson, "undoing");
    const until = new Date(Date.parse(lesson.ts) + 1).toISOString();
    try {
      const { restored, superseded } = await insist(lesson, "revert", { id: lesson.id, by: lesson.by, since: lesson.ts, until });
      move(lesson, "undone", restored ? "Its earlier label is back." : superseded ? "A later label stays." : "");
    } catch (error) {
      move(lesson, error.reason === "nothing_selected" ? "undone" : "learned", error.status === 404 ? "" : error.message);
    }
  });
}

addEventListener("beforeunload", (event) => lessons.some(isOpen) && event.preventDefault());
