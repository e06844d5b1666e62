// What a view says when the model lacks a setting that it needs.

import { el, prose } from "./common.js";

const NEEDS = {
  await_labels: ["This model does not keep the messages that it tags, so there are none to review.", "--await-labels 7d"],
  keep_text: ["This model keeps a message's words, but not its text.", "--keep-text"],
};

// Fills `box` with the command that turns on those of `names` that are off.
export function showNeeds(box, info, ...names) {
  const missing = info ? names.filter((name) => !info.settings[name]).map((name) => NEEDS[name]) : [];
  const command = `stream-nb configure --model ${info?.model} ${missing.map(([, flag]) => flag).join(" ")}`;
  const advice = `${missing.map(([why]) => why).join(" ")} To change that for new messages, run \`${command}\``;
  const text = info ? advice : "This model does not exist yet. Teach it a first message under Live.";
  box.hidden = Boolean(info) && !missing.length;
  if (box.textContent !== text.replaceAll("`", "")) box.replaceChildren(el("span", {}, ...prose(text)));
}
