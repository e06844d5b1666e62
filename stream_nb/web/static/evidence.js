// A record's content, with the words that speak for its two likeliest labels marked.

import { api, el, labelText, percent, route } from "./common.js";

const FAINTEST = 0.15; // of the largest weight; weaker words stay unmarked
const WHY = {
  quote: "Set aside: it quotes an earlier message.",
  signature: "Set aside: it is a signature.",
  boilerplate: "Set aside: other messages had the very same words.",
  text: "Set aside: it comes late, or is unlike what the model has learned.",
};

// A preview: it stays out of the drift figures, and is not kept.
export const explain = (model, text) =>
  api(`${route(model)}/tag?preview=true&highlight=true&highlight_features=true`, { text });

// The text, or else the tokens that stand for it.
export const wordsOf = ({ text, tokens = [] }) => text ?? tokens.join(" ");

export function fieldsOf({ counts, numeric, categorical, meta }) {
  return Object.entries({ ...counts, ...numeric, ...categorical, ...meta }).map(([name, value]) => `${name}: ${value}`);
}

export function evidence(text, { label, labels, explanation, highlights = [], set_aside = [], shown = text } = {}) {
  const reading = el("p", { className: "reading", dir: "auto", ...(shown.length > 100 || shown.includes("\n") ? { tabIndex: 0 } : {}) }, ...marked(shown, highlights, set_aside));
  const legend = el("p", { className: "legend" });
  if (highlights.length) {
    legend.append(
      el("span", { className: "key for" }, `for ${labelText(labels?.length ? labels : label)}`),
      el("span", { className: "key against" }, labels ? "against" : `for ${explanation.runner_up}`),
    );
  }
  if (set_aside.length) legend.append(el("span", { className: "key aside" }, "set aside"));
  return [reading, legend];
}

function* marked(text, highlights, setAside) {
  // The server counts code points, where a string index counts UTF-16 units.
  const characters = [...text];
  const largest = Math.max(...highlights.map(({ weight }) => Math.abs(weight)));
  const stretches = [...highlights, ...setAside].sort((one, other) => one.start - other.start);
  let done = 0;
  for (const { start, end, weight, features, kind } of stretches) {
    if (start < done || Math.abs(weight) < FAINTEST * largest) continue;
    yield characters.slice(done, start).join("");
    done = end;
    if (kind) {
      yield el("span", { className: "aside", title: WHY[kind] }, characters.slice(start, end).join(""));
      continue;
    }
    const title = features.map((one) => `${one.feature} ${one.weight > 0 ? "+" : ""}${one.weight.toFixed(2)}`).join("\n");
    const mark = el("mark", { className: weight > 0 ? "for" : "against", title }, characters.slice(start, end).join(""));
    mark.style.setProperty("--strength", percent(0.06 + (0.34 * Math.abs(weight)) / largest));
    yield mark;
  }
  yield characters.slice(done).join("");
}
