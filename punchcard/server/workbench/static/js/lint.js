// Has the draft linted once the prompt is drawn and the typing pauses, so that it slows no key.

import { api } from "./api.js";
import { onDraft, request } from "./draft.js";
import { showFindings } from "./preset-pane.js";
import { coalesced } from "./tasks.js";
import { onView, view } from "./view.js";

const PAUSE_MS = 400;

let timer;
let isDue = false;

const lint = coalesced(async () => {
  isDue = false;
  const draft = request();
  const findings = await api.lint(view.story.id, { draft, at: view.story.tip });
  // Their lines are those of the text that was sent.
  if (JSON.stringify(draft) === JSON.stringify(request())) showFindings(findings);
});

export function lintSoon() {
  clearTimeout(timer);
  if (isDue) timer = setTimeout(lint, PAUSE_MS);
}

function outdate() {
  clearTimeout(timer);
  isDue = true;
}

onView((changes) => changes.story && outdate());
onDraft((changes) => Object.keys(changes).some((key) => key !== "file") && outdate());
