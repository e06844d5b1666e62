// Try a message: tag what is typed, show why, and take a correction.

import { answerRows, ranked } from "./answer_rows.js";
import { $, api, el, labelText, percent, route, say } from "./common.js";
import { evidence, explain } from "./evidence.js";
import { events, isOpen, lessons, mayUndo, teach, undo } from "./lessons.js";
import { idOf, isRewording } from "./message_ids.js";
import { fold, picker, takesSets } from "./picker.js";
import { statusChip } from "./statuses.js";
import { breakable } from "./widgets.js";

const SHOWN = 6;
const TYPING_MS = 150;

let model, version, timer;
let learned; // the record that the model holds for the message in the box
let round = 0;
let marks; // what the rows' marks were last set from, so that a refresh keeps those that were toggled since
const rows = answerRows($("probabilities"), give);

export function open(name) {
  model = name;
  version = learned = undefined;
  round++;
  $("evidence").hidden = $("teach").hidden = true;
  say($("verdict"), "");
}

export const enter = () => $("message").focus();

export function update({ info }) {
  const latest = info ? info.version : null; // null while the model does not exist
  if (latest === version) return;
  version = latest;
  tag();
}

function answer(...parts) {
  say($("verdict"), "", "");
  $("verdict").append(...parts);
}

async function tag() {
  const mine = ++round;
  const text = $("message").value;
  if (!text.trim()) {
    $("evidence").hidden = $("teach").hidden = true;
    const empty = "This model does not exist yet. Type a message and give it a label to create it.";
    return answer(version === null ? empty : "Its label, and the words behind it, appear as you type.");
  }
  try {
    const [prediction, { records }] =
      version === null
        ? [{ status: "untrained", probabilities: {} }, { records: [] }]
        : await Promise.all([explain(model, text), api(`${route(model)}/records?id=${idOf(text)}`)]);
    if (mine !== round) return;
    [learned] = records;
    show(text, prediction);
  } catch (error) {
    if (mine !== round) return;
    $("evidence").hidden = $("teach").hidden = true;
    // An outage is worth another try at the next refresh.
    if (!(error.status < 500)) version = undefined;
    say($("verdict"), error.message, "error");
  }
}

function show(text, prediction) {
  const { label, labels, confidence, status, probabilities, highlights, set_aside, reason } = prediction;
  const next = learned ? "Now type another message, with a different label." : "Give this message a label.";
  if (status === "untrained") answer(`The model needs two classes before it can answer. ${next}`);
  else {
    const caveat = status === "ok" ? [] : [" ", statusChip(status, reason)];
    const sure = labels ? [] : [" ", el("span", {}, `${percent(confidence)} sure`)];
    answer(el("strong", {}, ...breakable(labels ?? label)), ...sure, ...caveat);
  }

  $("evidence").hidden = !highlights?.length && !set_aside;
  $("evidence").replaceChildren(...evidence(text, prediction));

  const likeliest = ranked(probabilities);
  $("teach").hidden = false;
  $("teach-title").hidden = !likeliest.length;
  $("shown").textContent = likeliest.length > SHOWN ? `, top ${SHOWN} of ${likeliest.length}` : "";
  $("teach-hint").textContent = takesSets() ? "Mark the right labels, and save" : "Click the right label to teach it";
  const from = JSON.stringify([model, text, learned?.ts]);
  rows.show(likeliest.slice(0, Math.max(SHOWN, labels?.length ?? 0)), from === marks ? undefined : (learned?.label ?? labels ?? null));
  marks = from;
  showLesson();
}

const lessonsOf = (id) => lessons.filter((lesson) => lesson.model === model && lesson.id === id);
const latestLesson = (id) => lessonsOf(id)[0];

// The last lesson given here, if the box now holds an edit of its message.
function earlierWording(text) {
  const last = lessons.find((lesson) => lesson.model === model && lesson.from === "trial");
  const stands = last?.words && (last.state === "learned" || last.state === "pending");
  return stands && !learned && last.id !== idOf(text) && isRewording(last.words, text) ? last : undefined;
}

function showLesson() {
  const text = $("message").value;
  const { state, label, note } = latestLesson(idOf(text)) ?? {};
  const settled = learned ? `Learned as ${labelText(learned.label)}.` : state === "undone" ? "Unlearned." : "";
  const underWay = { pending: `Saving as ${labelText(label)}…`, undoing: "Taking it back…", failed: note, outdated: note };
  say($("lesson"), underWay[state] ?? settled, state === "failed" || state === "outdated" ? "error" : "");
  $("undo").hidden = !learned || !mayUndo(learned) || isOpen({ state });
  $("rewording").hidden = !earlierWording(text);
}

function give(label) {
  const text = $("message").value;
  const earlier = earlierWording(text);
  if (earlier && $("replace").checked) for (const one of lessonsOf(earlier.id)) undo(one);
  $("replace").checked = false;
  const id = idOf(text);
  if (learned && fold(labelText(learned.label)) === fold(labelText(label)) && !isOpen(latestLesson(id) ?? {})) return;
  teach({ model, id, label, words: text, from: "trial" }, { text, after: learned?.ts });
}

$("other").append(picker(rows.pick));
$("message").addEventListener("input", () => {
  round++;
  learned = undefined;
  showLesson();
  clearTimeout(timer);
  timer = setTimeout(tag, TYPING_MS);
});
$("undo").addEventListener("click", () => {
  undo({ model, id: learned.id, label: learned.label, ts: learned.ts, by: learned.by, words: $("message").value });
  enter();
});
events.addEventListener("change", showLesson);
events.addEventListener("settled", () => {
  version = undefined;
});
