// Pieces that several views draw.

import { button, count, el, labelText, percent } from "./common.js";

// A label that wraps after its underscores and the like, and not in the middle of a word.
export const breakable = (label) => labelText(label).split(/(?<=[_./:])/).flatMap((part, at) => (at ? [el("wbr"), part] : part));
export const bold = (label) => el("b", {}, ...breakable(label));

// A named bar. `full` is the share that fills it, and `reference` adds a tick.
export function barRow(tag, name, share, { full = 1, reference } = {}) {
  const fill = el("span", { className: "fill" });
  fill.style.width = percent(share / full);
  const track = el("span", { className: "track" }, fill);
  if (reference !== undefined) {
    const tick = track.appendChild(el("span", { className: "tick" }));
    tick.style.left = percent(reference / full);
    track.title = `Baseline ${percent(reference)}`;
  }
  const label = el("span", { className: "name" }, el("span", {}, ...breakable(name)));
  return el(tag, { className: "row" }, label, track, el("span", { className: "value" }, percent(share)));
}

// Returns a function that fills `list` with a row for each class. A button after `anchor` opens all but the
// first `shown`. It outlives each filling, and so keeps its state and the focus.
export function folding(list, shown, anchor = list) {
  let rows = [];
  let isOpen = false;
  const toggle = button("", () => fill(rows, !isOpen), "more");
  function fill(latest, open = isOpen) {
    [rows, isOpen] = [latest, open];
    list.replaceChildren(...(isOpen ? rows : rows.slice(0, shown)));
    toggle.hidden = rows.length <= shown;
    toggle.ariaExpanded = String(isOpen);
    toggle.textContent = isOpen ? "Show fewer" : `Show all ${count(rows.length, "class", "classes")}`;
  }
  anchor.after(toggle);
  fill([]);
  return fill;
}

export const tableRow = (name, ...cells) =>
  el("tr", {}, el("th", { scope: "row" }, ...breakable(name)), ...cells.map((cell) => el("td", {}, cell)));

export const figure = (title, value, ...notes) =>
  el("div", { className: "signal" }, title, el("strong", {}, value), el("span", { className: "quiet" }, ...notes));

// Whether `value` differs from that of the last call. Redrawing the same would clear the reader's selection.
export function changeDetector() {
  let last;
  return (value) => {
    const before = last;
    last = JSON.stringify(value);
    return last !== before;
  };
}
