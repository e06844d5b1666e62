// Live traffic: the drift tests, what set them off, and the traffic behind them.

import { $, api, ask, attempt, cancel, clock, count, el, percent, quiet, range, route } from "./common.js";
import { MEANINGS, statusChip } from "./statuses.js";
import { barRow, bold, changeDetector, figure, folding } from "./widgets.js";

const SIGNALS = { class_ratio: "Class ratios", oov: "Unknown words", error: "Error rate" };
const CLASSES = 8;
const WORDS = 10;
const POINTS = 180;

const changed = changeDetector();
const fillRatios = folding($("ratios"), CLASSES);
let model, trend;

export function open(name) {
  model = name;
  trend = [];
  cancel($("watch-status"));
  $("route").textContent = `/${route(name)}/tag`;
  update({ drift: null });
}

export function update({ drift }) {
  if (!changed(drift)) return;
  const { messages, updated_at } = drift?.class_ratio ?? {};
  $("idle").hidden = Boolean(messages);
  $("traffic").hidden = !messages;
  $("reset").hidden = $("health").hidden = !drift;
  $("window").textContent = messages ? `last ${count(messages, "message")}, to ${clock(1000 * updated_at)}` : "";
  if (!drift) return;
  $("signals").replaceChildren(...Object.keys(SIGNALS).map((name) => tile(name, drift[name])));
  $("alarms").replaceChildren(...causes(drift).map((parts) => el("li", {}, ...parts)));
  accuracy(drift.quality);
  if (!messages) return;
  statuses(drift.statuses);
  ratios(drift.class_ratio);
  unknownWords(drift.oov);
}

function tile(name, { state, since, fading, rate, messages, window, reference_messages, baseline }) {
  const [value, max] = [messages + reference_messages, window + baseline];
  const progress = `${value.toLocaleString("en")} of ${count(max, name === "error" ? "label" : "message")}`;
  const parts = {
    drift: [fading ? "▼ Fading" : "▲ Drift", `since ${clock(1000 * since)}`],
    stable: ["Stable", typeof rate === "number" ? percent(rate) : "near the baseline"],
    insufficient_data: ["Taking a baseline", progress, el("progress", { value, max, ariaLabel: progress })],
  }[state];
  return Object.assign(figure(SIGNALS[name], ...parts), { className: `signal ${state}`, id: `signal-${name}` });
}

function accuracy({ judged, accuracy, interval }) {
  $("accuracy").hidden = !judged;
  if (!judged) return;
  const within = interval ? ` (${range(interval)})` : "";
  $("accuracy-figure").textContent = `${percent(accuracy)} right${within} on a sample of ${count(judged, "labelled message")}.`;
}

function statuses(shares) {
  const chips = Object.keys(MEANINGS).filter((status) => shares[status]).map((status) => statusChip(status, percent(shares[status])));
  $("statuses").replaceChildren(...(chips.length ? [quiet("Answers"), ...chips] : []));
}

function causes({ class_ratio, oov, error }) {
  const move = (from, to) => ` ${to > from ? "rose" : "fell"} from ${percent(from)} to ${percent(to)}`;
  const lines = [];
  if (class_ratio.state === "drift") {
    for (const { label, reference, ratio } of class_ratio.moved.slice(0, 3)) {
      lines.push([bold(label), move(reference, ratio), "."]);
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
  const largest = [...new Set([...now.keys(), ...before.keys()])].sort((a, b) => size(b) - size(a));
  // A short list keeps its order, so that rows do not jump. In a long one, what has changed comes first.
  const change = (label) => Math.abs((now.get(label) ?? 0) - (before.get(label) ?? 0));
  const labels = largest.length <= CLASSES ? largest.toSorted() : largest.toSorted((a, b) => change(b) - change(a));
  const full = Math.min(1, Math.ceil(11 * size(largest[0])) / 10);
  const rows = [...new Set([...moved, ...labels])].map((label) => {
    const reference = before.size ? (before.get(label) ?? 0) : undefined;
    const row = barRow("div", label, now.get(label) ?? 0, { full, reference });
    row.classList.toggle("moved", moved.includes(label));
    return row;
  });
  fillRatios(rows);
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
  $("words").replaceChildren(...(chips.length ? [quiet("New words"), ...chips] : []));
}

$("reset").addEventListener("click", async () => {
  if (!ask(`End the alarms of ${model} for everyone, and accept today's traffic as normal?`)) return;
  await attempt($("watch-status"), "", () => api(`${route(model)}/reset-baseline`, {}));
  trend = [];
});
