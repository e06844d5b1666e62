// The left panel: tag what is typed, show why, and take a correction.

import { $, api, barRow, el, percent, route } from "./common.js";

const SHOWN = 6;
const FAINTEST = 0.15; // of the largest weight; weaker words stay unmarked
const TYPING_MS = 150;
const CAVEATS = {
  low_confidence: ", below the model's minimum confidence",
  no_evidence: ", from the prior alone: the model knows none of these words",
};

let model, changed, version, timer;
let knownLabels = "";
let round = 0;
// One id for each text, so that a second click corrects the first and does not add to it.
let lessons = new Map();

export function open(name, onChange) {
  model = name;
  changed = onChange;
  version = undefined;
  lessons = new Map();
  round++;
  $("evidence").hidden = $("teach").hidden = true;
  report("");
}

// `latest` is null while the model does not exist.
export function update(latest, labels) {
  if (knownLabels !== JSON.stringify(labels)) {
    knownLabels = JSON.stringify(labels);
    $("labels").replaceChildren(...labels.map((value) => el("option", { value })));
  }
  if (latest === version) return;
  version = latest;
  tag();
}

function say(parts, className = "") {
  $("verdict").className = className;
  $("verdict").replaceChildren(...parts);
}

function report(text, className = "") {
  Object.assign($("lesson"), { textContent: text, className });
  $("undo").hidden = lessons.get($("message").value)?.label === undefined;
}

async function tag() {
  const mine = ++round;
  const text = $("message").value;
  if (!text.trim()) {
    $("evidence").hidden = $("teach").hidden = true;
    const empty = "This model does not exist yet. Type a message and give it a label to create it.";
    return say([version === null ? empty : "Its label, and the words behind it, appear as you type."]);
  }
  let prediction = { status: "untrained", probabilities: {} };
  try {
    if (version !== null) prediction = await api(`${route(model)}/tag?preview=true&highlight=true`, { text });
  } catch (error) {
    if (mine !== round) return;
    $("evidence").hidden = $("teach").hidden = true;
    // An outage is worth another try at the next refresh.
    if (!(error.status < 500)) version = undefined;
    return say([error.message], "error");
  }
  if (mine === round) show(text, prediction);
}

function show(text, { label, confidence, status, probabilities, explanation, highlights }) {
  if (status === "untrained") say(["The model needs two classes before it can answer. Give this message a label."]);
  else say([el("strong", {}, String(label)), ` ${percent(confidence)} sure${CAVEATS[status] ?? ""}`]);

  $("evidence").hidden = !explanation || !highlights?.length;
  if (!$("evidence").hidden) {
    $("reading").replaceChildren(...marked(text, highlights));
    $("legend").replaceChildren(
      el("span", { className: "key for" }, `for ${label}`),
      el("span", { className: "key against" }, `for ${explanation.runner_up}`),
    );
  }

  // JavaScript puts keys that look like integers first, whatever order the server sent.
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const focused = document.activeElement.dataset.label;
  $("teach").hidden = false;
  $("teach-title").hidden = !ranked.length;
  $("shown").textContent = ranked.length > SHOWN ? `, top ${SHOWN} of ${ranked.length}` : "";
  $("probabilities").replaceChildren();
  for (const [name, share] of ranked.slice(0, SHOWN)) {
    const button = $("probabilities").appendChild(barRow("button", name, share));
    button.dataset.label = name;
    button.ariaPressed = String(lessons.get(text)?.label === name);
    // The rows change places after a lesson, so a double click's second half may land on another label.
    button.addEventListener("click", (event) => event.detail < 2 && teach(name));
    if (name === focused) button.focus();
  }
}

function* marked(text, highlights) {
  // The server counts code points, where a string index counts UTF-16 units.
  const characters = [...text];
  const largest = Math.max(...highlights.map(({ weight }) => Math.abs(weight)));
  let done = 0;
  for (const { start, end, weight } of highlights) {
    if (Math.abs(weight) < FAINTEST * largest) continue;
    yield characters.slice(done, start).join("");
    const properties = { className: weight > 0 ? "for" : "against", title: `Weight ${weight.toFixed(2)}` };
    const mark = el("mark", properties, characters.slice(start, end).join(""));
    mark.style.setProperty("--strength", percent(0.06 + (0.34 * Math.abs(weight)) / largest));
    yield mark;
    done = end;
  }
  yield characters.slice(done).join("");
}

// Without a label, takes the lesson back. Resolves to whether the server accepted it.
async function teach(label) {
  const text = $("message").value;
  // crypto.randomUUID is missing on plain HTTP beyond loopback.
  if (!lessons.has(text)) lessons.set(text, { id: `page-${crypto.getRandomValues(new Uint32Array(3)).join("")}` });
  const lesson = lessons.get(text);
  const record = label === undefined ? { id: lesson.id, retract: true } : { id: lesson.id, text, label };
  try {
    await api(`${route(model)}/learn`, record);
  } catch (error) {
    report(error.message, "error");
    return false;
  }
  lesson.label = label;
  report(label === undefined ? "Unlearned." : `Learned as ${label}.`);
  changed();
  return true;
}

$("message").addEventListener("input", () => {
  report("");
  clearTimeout(timer);
  timer = setTimeout(tag, TYPING_MS);
});
$("other").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await teach($("label").value.trim())) $("label").value = "";
});
$("undo").addEventListener("click", async () => {
  if (await teach(undefined)) $("message").focus();
});
