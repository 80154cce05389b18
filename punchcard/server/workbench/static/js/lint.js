// Has the draft linted once the typing pauses.

import { api } from "./api.js";
import { onDraft, request } from "./draft.js";
import { showFindings } from "./preset-pane.js";
import { coalesced } from "./tasks.js";
import { onView, view } from "./view.js";

const PAUSE_MS = 400;

let timer;

const lint = coalesced(async () => {
  const draft = request();
  const findings = await api.lint(view.story.id, { draft, at: view.story.tip });
  // Their lines are those of the text that was sent.
  if (JSON.stringify(draft) === JSON.stringify(request())) showFindings(findings);
});

function soon() {
  clearTimeout(timer);
  if (view.story) timer = setTimeout(lint, PAUSE_MS);
}

onView((changes) => changes.story && soon());
onDraft((changes) => Object.keys(changes).some((key) => key !== "file") && soon());
