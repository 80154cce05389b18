// Renders the draft at the selected turn whenever either changes.

import { api } from "./api.js";
import { drawCards } from "./cards.js";
import { $, fillSelect } from "./dom.js";
import { onDraft, request } from "./draft.js";
import { lintSoon } from "./lint.js";
import { drawLore, loreQuery, onLoreQuery } from "./lore.js";
import { drawMemory } from "./memory.js";
import { drawMessages } from "./messages.js";
import { showPreview } from "./preset-pane.js";
import { drawSent, followLayout } from "./sent.js";
import { drawState } from "./state.js";
import { coalesced } from "./tasks.js";
import { drawTokens } from "./tokens.js";
import { showSettings } from "./trial.js";
import { actors, look, onView, snapshot, view } from "./view.js";

// Those for which the server works only while they are open.
const PANELS = { lore: drawLore, sent: drawSent, memory: drawMemory, cards: drawCards };

// The last draft that rendered, and the story and the view that are on screen.
let good = null;
let shown = {};

function markStale(isStale) {
  $("stale").hidden = !(isStale && good && $("unrendered").hidden);
  $("inspector").classList.toggle("stale", isStale);
}

async function render() {
  const { story, ...place } = await snapshot();
  const panel = Object.keys(PANELS).find((name) => !$(`panel-${name}`).hidden);
  const asked = { ...place, panel, lore: loreQuery(), format: $("format").value };
  const wanted = { story, place: JSON.stringify(place), asked: JSON.stringify(asked) };
  const draft = request();
  const preview = await api.preview(story.id, { ...asked, draft });
  showPreview(preview, draft);
  showSettings(preview);
  if (followLayout(draft.preset, preview.has_layout)) refresh();
  lintSoon();
  let { prompt } = preview;
  const isEdit = story === shown.story && wanted.place === shown.place && draft.preset === good?.preset;
  if (prompt) good = draft;
  const isElsewhere = story.id !== shown.story?.id || wanted.asked !== shown.asked;
  if (!prompt && good && (isElsewhere || story !== shown.story))
    ({ prompt } = await api.preview(story.id, { ...asked, draft: good }));
  // The last prompt of another story, turn, actor or panel would pass for this one's.
  $("unrendered").hidden = Boolean(prompt) || !isElsewhere;
  markStale(!preview.prompt);
  if (!prompt && isElsewhere) shown = {};
  if (!prompt) return;
  drawTokens(prompt);
  drawMessages(prompt, isEdit);
  PANELS[panel]?.(prompt.panel, { story, ...asked });
  shown = wanted;
}

const refresh = coalesced(async () => {
  if (view.story) await render().catch((error) => (markStale(true), Promise.reject(error)));
});

const tabs = [...$("tabs").children];

function chooseTab(chosen) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    $(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  if (chosen.id.slice("tab-".length) in PANELS) refresh();
  if (chosen.id === "tab-state") drawState();
}

chooseTab(tabs[0]);
tabs.forEach((tab) => tab.addEventListener("click", () => chooseTab(tab)));
$("tabs").addEventListener("keydown", (event) => {
  const index = tabs.indexOf(event.target);
  const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  chooseTab(tabs.at(next));
  tabs.at(next).focus();
});

onView(() => {
  fillSelect($("actor"), actors(view.story), view.actor);
  $("mode").value = view.mode;
  refresh();
});
onDraft((changes) => Object.keys(changes).some((key) => key !== "file") && refresh());
onLoreQuery(refresh);
// A file of the library may have been edited meanwhile.
addEventListener("focus", refresh);
$("format").addEventListener("change", refresh);
$("actor").addEventListener("change", ({ target }) => look({ actor: target.value }));
$("mode").addEventListener("change", ({ target }) => look({ mode: target.value }));
