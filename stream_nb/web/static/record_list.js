// What the lists of doubtful and of learned records share.

import { button, clock, el, quiet } from "./common.js";
import { fieldsOf, wordsOf } from "./evidence.js";
import { fold, picker, takesSets } from "./picker.js";

export function recordItem(record, verdict, actions, ...more) {
  const about = quiet([record.id ?? "no id", clock(record.ts), ...(record.by ? [`by ${record.by}`] : []), ...fieldsOf(record)].join(" · "));
  const words = el("p", { className: "words", dir: "auto" }, wordsOf(record));
  if (words.textContent.length > 200 || words.textContent.split("\n").length > 5) words.tabIndex = 0; // it may scroll
  // Nothing can name a record without an id.
  const offered = record.id === null ? [quiet("Without an id, it cannot be changed here.")] : actions;
  const body = el("div", {}, words, el("p", {}, ...verdict), about, ...more);
  return el("li", { tabIndex: -1 }, body, el("div", { className: "actions" }, ...offered));
}

// A button that opens a label box under its record. `pick` gets the new label. Under --multi-label it gets the
// record's list with the chosen label toggled, and that change.
export function changeButton(text, record, pick) {
  function toggle(label) {
    const others = record.label.filter((one) => fold(one) !== fold(label));
    const isNew = others.length === record.label.length;
    pick(isNew ? [...others, label] : others, { [isNew ? "add_labels" : "remove_labels"]: [label] });
  }
  const form = takesSets() ? picker(toggle, "A label to add or remove") : picker(pick);
  return button(text, ({ target }) => {
    target.closest("li").append(form);
    form.elements[0].focus();
  });
}

// Replaces the items, and keeps the keyboard's place among them.
export function fill(list, items) {
  const at = [...list.children].findIndex((item) => item.contains(document.activeElement));
  list.replaceChildren(...items);
  if (at >= 0) (items[at] ?? items.at(-1))?.focus({ preventScroll: true });
}
