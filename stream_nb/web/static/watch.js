// The right panel: the drift tests, what set them off, and the traffic behind them.

import { $, api, barRow, count, el, percent, route } from "./common.js";

const SIGNALS = { class_ratio: "Class ratios", oov: "Unknown words", error: "Error rate" };
const CLASSES = 8;
const WORDS = 10;
const POINTS = 180;

let model, changed, trend, drawn;

export function open(name, onChange) {
  model = name;
  changed = onChange;
  trend = [];
  drawn = undefined;
  $("route").textContent = `/${route(name)}/tag`;
  update(null);
}

// `drift` is null while the model does not exist.
export function update(drift) {
  const idle = !drift || !(drift.class_ratio.messages || drift.error.messages);
  $("idle").hidden = !idle;
  $("traffic").hidden = $("window").hidden = idle;
  $("reset").hidden = idle || !Object.keys(SIGNALS).some((name) => drift[name].state === "drift");
  // Redrawing the same figures would clear the reader's selection.
  if (idle || drawn === JSON.stringify(drift)) return;
  drawn = JSON.stringify(drift);
  const { messages, updated_at } = drift.class_ratio;
  $("window").textContent = messages ? `last ${count(messages, "message")}, to ${clock(updated_at)}` : "";
  $("signals").replaceChildren(...Object.keys(SIGNALS).map((name) => tile(name, drift[name])));
  $("alarms").replaceChildren(...causes(drift).map((parts) => el("li", {}, ...parts)));
  ratios(drift.class_ratio);
  unknownWords(drift.oov);
}

function clock(seconds) {
  const time = new Date(1000 * seconds);
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : time.toLocaleString();
}

function tile(name, { state, since, rate, messages, reference_messages }) {
  const seen = count(messages + reference_messages, name === "error" ? "label" : "message");
  const [verdict, note] = {
    drift: ["▲ Drift", `since ${clock(since)}`],
    stable: ["Stable", typeof rate === "number" ? percent(rate) : "near the baseline"],
    insufficient_data: ["Too little data", `${seen} so far`],
  }[state];
  const parts = [SIGNALS[name], el("strong", {}, verdict), el("span", { className: "quiet" }, note)];
  return el("div", { className: `signal ${state}`, id: `signal-${name}` }, ...parts);
}

function causes({ class_ratio, oov, error }) {
  const move = (from, to) => ` ${to > from ? "rose" : "fell"} from ${percent(from)} to ${percent(to)}`;
  const lines = [];
  if (class_ratio.state === "drift") {
    for (const { label, reference, ratio } of class_ratio.moved.slice(0, 3)) {
      lines.push([el("b", {}, label), move(reference, ratio), "."]);
    }
  }
  if (oov.state === "drift") {
    lines.push([el("b", {}, "Unknown words"), move(oov.reference, oov.rate), "."]);
  }
  if (error.state === "drift") {
    lines.push([el("b", {}, "Errors"), " among labelled messages", move(error.reference, error.rate), "."]);
  }
  return lines;
}

function ratios(signal) {
  // Maps, because a label such as "constructor" is found on every plain object.
  const [now, before] = [signal.predicted, signal.reference].map((shares) => new Map(Object.entries(shares)));
  const moved = signal.moved.map(({ label }) => label);
  const size = (label) => Math.max(now.get(label) ?? 0, before.get(label) ?? 0);
  const largest = [...now.keys(), ...before.keys()].sort((a, b) => size(b) - size(a));
  const labels = [...new Set([...moved, ...largest])];
  const full = Math.min(1, Math.ceil(11 * size(largest[0])) / 10);
  const rows = labels.slice(0, CLASSES).sort().map((label) => {
    const reference = before.size ? (before.get(label) ?? 0) : undefined;
    const row = barRow("div", label, now.get(label) ?? 0, { full, reference });
    row.classList.toggle("moved", moved.includes(label));
    return row;
  });
  const rest = labels.length - rows.length;
  if (rest) rows.push(el("div", { className: "quiet" }, `and ${count(rest, "more class", "more classes")}`));
  $("ratios").replaceChildren(...rows);
}

function unknownWords({ rate, reference, new_words }) {
  if (rate !== null) trend = [...trend, rate].slice(-POINTS);
  const baseline = reference === null ? "" : `, baseline ${percent(reference)}`;
  $("oov").textContent = rate === null ? "" : `${percent(rate)}${baseline}`;
  const top = Math.min(1, Math.ceil(11 * Math.max(0.01, reference, ...trend)) / 10);
  const y = (share) => 100 - (100 * share) / top;
  const shown = trend.length === 1 ? [rate, rate] : trend;
  const line = shown.map((share, i) => `${(100 * i) / (shown.length - 1)},${y(share ?? 0)}`).join(" ");
  $("trend-top").textContent = `${Math.round(100 * top)}%`;
  $("trend").setAttribute("points", line);
  $("trend-area").setAttribute("points", `0,100 ${line} 100,100`);
  $("trend-reference").setAttribute("points", reference === null ? "" : `0,${y(reference)} 100,${y(reference)}`);
  const chips = new_words
    .slice(0, WORDS)
    .map(({ word, share }) => el("span", { className: "chip", title: `In ${percent(share)} of messages` }, word));
  $("words").replaceChildren(...(chips.length ? [el("span", { className: "quiet" }, "New words"), ...chips] : []));
}

$("reset").addEventListener("click", async () => {
  if (!confirm(`End the alarms of ${model} for everyone, and accept today's traffic as normal?`)) return;
  await api(`${route(model)}/reset-baseline`, {}).catch((error) => alert(error.message));
  changed();
});
