// The models that need attention, among all that the token covers.

import { $, api, attempt, count, el, say } from "./common.js";

// Each reason, with the view that tells more.
const REASONS = {
  drift: ["Drift", "live"],
  broken_promise: ["Broken promise", "quality"],
  long_queue: ["Long queue", "review"],
  damaged: ["Damaged", "live"],
};

export function open() {}
export function update() {}

export async function enter() {
  let [after, total] = ["", 0];
  $("attention").replaceChildren();
  while (after !== null) {
    const path = `v1/attention?${new URLSearchParams({ after })}`;
    const found = await attempt($("overview-status"), `Checked ${count(total, "model")}…`, () => api(path));
    if (!found) return;
    $("attention").append(...found.models.map(item));
    [after, total] = [found.next, total + found.checked];
  }
  say($("overview-status"), `${$("attention").children.length || "None"} of ${count(total, "model")}`);
}

function item({ model, reasons }) {
  const link = ([words, view]) => el("a", { href: `?${new URLSearchParams({ model })}#${view}`, ariaLabel: `${words}: ${model}` }, words);
  return el("li", {}, el("b", {}, model), el("span", { className: "actions" }, ...reasons.map((reason) => link(REASONS[reason]))));
}
