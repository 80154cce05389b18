// The selected turn in full: its reasoning, its whole text, and what it did to the state.

import { api } from "./api.js";
import { changeRow, rejectionRow } from "./changes.js";
import { $, h } from "./dom.js";
import { coalesced } from "./tasks.js";
import { onView, snapshot, view } from "./view.js";

const ROW_CHARACTERS = 140;

const draw = coalesced(async () => {
  if (!$("turn").open || !view.story) return;
  const { story, at } = await snapshot();
  const { text, display_text: shown, action, reasoning, changes, rejected } = await api.turn(story.id, at);
  $("turn-changes").parentElement.scrollTop = 0;
  $("turn-changes").replaceChildren(...changes.map(changeRow), ...rejected.map(rejectionRow));
  $("turn-reasoning").replaceChildren(
    ...(reasoning ? [h("span.badge", {}, "reasoning"), " ", reasoning] : []),
  );
  $("turn-text").textContent = shown ?? action ?? "This turn has no message.";
  $("turn-source").textContent = text;
  $("turn-stored").hidden = text === shown;
});

/** Unfolds for a new turn that did more than its row shows. */
export function revealOutcome({ role, display_text: text, reasoning, changes, rejected }) {
  if (
    (role === "assistant" && text.length > ROW_CHARACTERS) ||
    reasoning ||
    changes.length ||
    rejected.length
  )
    $("turn").open = true;
}

onView(draw);
$("turn").addEventListener("toggle", draw);
