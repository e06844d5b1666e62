// A box that finds a label among many. Enter takes what was typed, or the match that the arrow keys have marked.
// A new class has to be confirmed.

import { el } from "./common.js";

let known = [];
let isClosedSet = false;
let isMultiLabel = false;
let made = 0;

export function setLabels(info) {
  const allowed = info?.settings.allowed_labels;
  known = [...new Set([...Object.keys(info?.classes ?? {}), ...(allowed ?? []).map(String)])].sort();
  isClosedSet = Boolean(allowed);
  isMultiLabel = Boolean(info?.settings.multi_label);
}

export const takesSets = () => isMultiLabel;

export const fold = (text) => String(text).normalize("NFKC").trim().toLowerCase();

// The label itself comes first, then those that begin with it, then those that hold each of its words.
function choicesFor(typed) {
  const wanted = fold(typed);
  const words = wanted.split(/\s+/);
  const rank = (label) => (fold(label) === wanted ? 0 : fold(label).startsWith(wanted) ? 1 : 2);
  const found = known.filter((label) => words.every((word) => fold(label).includes(word)));
  const choices = found.sort((a, b) => rank(a) - rank(b)).map((label) => ({ label }));
  const isNew = wanted && !isClosedSet && !found.some((label) => rank(label) === 0);
  return isNew ? [{ label: typed.trim(), isNew }, ...choices] : choices;
}

export function picker(pick, placeholder = "Other or new label") {
  const list = el("ul", { id: `choices-${++made}`, role: "listbox", ariaLabel: "Labels", tabIndex: -1, hidden: true });
  const input = el("input", { role: "combobox", ariaLabel: placeholder, placeholder, autocomplete: "off" });
  const form = el("form", { className: "picker" }, el("div", { className: "inline" }, input, el("button", {}, "Teach")), list);
  input.setAttribute("aria-controls", list.id);
  let choices = [];
  let active = 0;
  let isConfirming = false;

  function option({ label, isNew }, at) {
    const question = isConfirming ? `Create the class “${label}”? Choose it again to confirm.` : `New class “${label}”…`;
    const properties = { id: `${list.id}-${at}`, role: "option", ariaSelected: String(at === active) };
    return el("li", { ...properties, className: isNew ? "new" : "", onclick: () => choose(at) }, isNew ? question : label);
  }

  // Without `at`, nothing is marked but what was typed.
  function show(at, confirming = false) {
    choices = choicesFor(input.value);
    [active, isConfirming] = [at ?? (choices[0] && fold(choices[0].label) === fold(input.value) ? 0 : -1), confirming];
    const none = el("li", { className: "quiet", role: "option", ariaDisabled: "true" }, isClosedSet ? "No allowed label matches." : "Type a label.");
    list.replaceChildren(...(choices.length ? choices.map(option) : [none]));
    list.hidden = false;
    input.ariaExpanded = "true";
    input.setAttribute("aria-activedescendant", active < 0 ? "" : `${list.id}-${active}`);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function close() {
    list.hidden = true;
    isConfirming = false;
    input.ariaExpanded = "false";
    input.removeAttribute("aria-activedescendant");
  }

  function choose(at) {
    const choice = choices[at];
    if (!choice) return;
    if (choice.isNew && !isConfirming) return show(at, true);
    form.reset();
    pick(choice.label);
  }

  input.addEventListener("input", () => show());
  input.addEventListener("click", () => show());
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (event.key === "Escape") form.reset();
    if (step) show(list.hidden || active < 0 || !choices.length ? 0 : (active + step + choices.length) % choices.length);
    if (step || (event.key === "Enter" && event.repeat)) event.preventDefault();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (list.hidden) show();
    else choose(active);
  });
  form.addEventListener("reset", close);
  form.addEventListener("focusout", (event) => form.contains(event.relatedTarget) || close());
  // A press on the list or the button leaves the focus in the box, which keeps the list open.
  form.addEventListener("mousedown", (event) => event.target === input || event.preventDefault());
  close();
  return form;
}
