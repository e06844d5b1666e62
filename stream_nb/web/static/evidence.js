// A record's content, with the words that speak for its two likeliest labels marked.

import { api, el, percent, route } from "./common.js";

const FAINTEST = 0.15; // of the largest weight; weaker words stay unmarked

// A preview: it stays out of the drift figures, and is not kept.
export const explain = (model, text) =>
  api(`${route(model)}/tag?preview=true&highlight=true&highlight_features=true`, { text });

// The text, or else the tokens that stand for it.
export const wordsOf = ({ text, tokens = [] }) => text ?? tokens.join(" ");

export function fieldsOf({ counts, numeric, categorical, meta }) {
  return Object.entries({ ...counts, ...numeric, ...categorical, ...meta }).map(([name, value]) => `${name}: ${value}`);
}

export function evidence(text, { label, explanation, highlights = [] } = {}) {
  const reading = el("p", { className: "reading", dir: "auto" }, ...marked(text, highlights));
  const legend = el("p", { className: "legend" });
  if (highlights.length) {
    legend.append(
      el("span", { className: "key for" }, `for ${label}`),
      el("span", { className: "key against" }, `for ${explanation.runner_up}`),
    );
  }
  return [reading, legend];
}

function* marked(text, highlights) {
  // The server counts code points, where a string index counts UTF-16 units.
  const characters = [...text];
  const largest = Math.max(...highlights.map(({ weight }) => Math.abs(weight)));
  let done = 0;
  for (const { start, end, weight, features } of highlights) {
    if (Math.abs(weight) < FAINTEST * largest) continue;
    yield characters.slice(done, start).join("");
    const title = features.map((one) => `${one.feature} ${one.weight > 0 ? "+" : ""}${one.weight.toFixed(2)}`).join("\n");
    const mark = el("mark", { className: weight > 0 ? "for" : "against", title }, characters.slice(start, end).join(""));
    mark.style.setProperty("--strength", percent(0.06 + (0.34 * Math.abs(weight)) / largest));
    yield mark;
    done = end;
  }
  yield characters.slice(done).join("");
}
