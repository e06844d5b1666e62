// Taking back or erasing all that some selectors match. Each first says how much, and asks.

import { api, ask, attempt, count, PATIENCE_MS, route, say } from "./common.js";

const STEPS = {
  revert: {
    size: ({ restored, retracted, superseded }) => restored + retracted + superseded,
    question: (size, { retracted }) => `Take back the labels of ${size}? That unlearns ${count(retracted, "record")}.`,
    done: (size) => `Took back the labels of ${size}.`,
  },
  erase: {
    size: ({ erased }) => erased,
    question: (size) => `Erase ${size} for good, awaiting messages included?`,
    done: (size, { out_of_reach }) => [`Erased ${size}.`, ...out_of_reach].join(" "),
  },
};

// Whether it was done. `box` says what happened.
export async function undoAll(box, action, model, selectors) {
  const { size, question, done } = STEPS[action];
  const run = (doing, more) => attempt(box, doing, () => api(`${route(model)}/${action}`, { ...selectors, ...more }, PATIENCE_MS));
  const planned = await run("Counting…", { dry_run: true });
  if (!planned || !ask(`Model ${model}: ${question(count(size(planned), "record"), planned)}`)) return false;
  const result = await run("Working…");
  if (result) say(box, done(count(size(result), "record"), result));
  return Boolean(result);
}
