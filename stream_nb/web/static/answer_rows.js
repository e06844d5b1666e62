// The labels on offer for one message. Picking one gives it. Under --multi-label picking toggles it, and Save
// gives the set.
import { button, el, percent } from "./common.js";
import { fold, takesSets } from "./picker.js";
import { barRow } from "./widgets.js";

// JavaScript puts keys that look like integers first, whatever order the server sent.
export const ranked = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);

// Fills `list`, and calls `give` with a label or a list of them. With `hasKeys`, the rows are numbered.
export function answerRows(list, give, hasKeys = false) {
  let shares = [];
  let marked = [];
  const isMarked = (label) => marked.some((one) => fold(one) === fold(label));
  const save = () => takesSets() && give([...marked]);
  const saver = button("", (event) => event.detail < 2 && save(), "primary save");
  list.after(saver);

  function pick(label) {
    if (!takesSets()) return give(label);
    marked = isMarked(label) ? marked.filter((one) => fold(one) !== fold(label)) : [...marked, label];
    draw();
  }

  function row([label], at) {
    const made = barRow("button", label, 0);
    made.dataset.label = label;
    if (hasKeys && at < 9) made.firstChild.prepend(el("kbd", {}, String(at + 1)));
    // The rows change after a lesson, so a double click's second half may land on another label.
    made.addEventListener("click", (event) => (event.detail < 2 || takesSets()) && pick(label));
    return made;
  }

  function draw() {
    const others = takesSets() ? marked.filter((one) => !shares.some(([label]) => fold(label) === fold(one))) : [];
    shares = [...shares, ...others.map((label) => [String(label), null])];
    // Rows whose order holds are kept, since replacing one that is being pressed would lose the click.
    if (list.children.length !== shares.length || shares.some(([label], at) => list.children[at].dataset.label !== label)) {
      const focused = list.contains(document.activeElement) && document.activeElement.dataset.label;
      list.replaceChildren(...shares.map(row));
      [...list.children].find((one) => one.dataset.label === focused)?.focus();
    }
    shares.forEach(([label, share], at) => {
      const one = list.children[at];
      one.querySelector(".fill").style.width = percent(share ?? 0);
      one.querySelector(".value").textContent = share === null ? "" : percent(share);
      one.ariaPressed = String(isMarked(label));
    });
    saver.hidden = !takesSets();
    const what = marked.length ? `Save ${marked.length === 1 ? "this label" : "these labels"}` : "Save as none of these";
    saver.replaceChildren(...(hasKeys ? [el("kbd", {}, "Enter")] : []), what);
  }

  return {
    pick,
    save,
    // `labels` are marked. Without them, the marks stay as they are.
    show(latest, labels = marked) {
      [shares, marked] = [latest, [labels ?? []].flat()];
      draw();
    },
  };
}
