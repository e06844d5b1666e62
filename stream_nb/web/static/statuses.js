// What the status of an answer means, in the page's words.

import { el } from "./common.js";

export const MEANINGS = {
  ok: "sure enough to act on",
  low_confidence: "under its threshold",
  unfamiliar: "unlike any class",
  no_evidence: "the model knows none of these words",
  untrained: "the model has under two classes",
};

export const statusChip = (status, note = MEANINGS[status]) =>
  el("span", { className: `chip status ${status}`, title: MEANINGS[status] }, el("b", {}, status), ` ${note}`);
