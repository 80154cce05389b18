// Renders the draft at the selected turn whenever either changes.

import { api } from "./api.js";
import { $, fillSelect } from "./dom.js";
import { onDraft, request } from "./draft.js";
import { drawLore, loreQuery, onLoreQuery } from "./lore.js";
import { drawMessages } from "./messages.js";
import { showPreview } from "./preset-pane.js";
import { drawState } from "./state.js";
import { coalesced } from "./tasks.js";
import { drawTokens } from "./tokens.js";
import { actors, look, onView, snapshot, view } from "./view.js";

// The last draft that rendered, and the view and lore page that are on screen.
let good = null;
let shown = {};

const refresh = coalesced(async () => {
  if (!view.story) return;
  const { story, ...place } = await snapshot();
  const lore = $("panel-lore").hidden ? null : loreQuery();
  const wanted = { place: JSON.stringify([story.id, place]), lore: JSON.stringify(lore) };
  const draft = request();
  const preview = await api.preview(story.id, { ...place, lore, draft });
  showPreview(preview, draft);
  $("stale").hidden = !(preview.fault && good);
  let { prompt } = preview;
  const isEdit = wanted.place === shown.place && draft.preset === good?.preset;
  if (prompt) good = draft;
  else if (good && (wanted.place !== shown.place || wanted.lore !== shown.lore)) {
    ({ prompt } = await api.preview(story.id, { ...place, lore, draft: good }));
  }
  if (!prompt) return;
  drawTokens(prompt);
  drawMessages(prompt, isEdit);
  if (lore) drawLore(prompt.lore, lore);
  shown = wanted;
});

const tabs = [...$("tabs").children];

function chooseTab(chosen) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    $(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  if (chosen.id === "tab-lore") refresh();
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
$("actor").addEventListener("change", ({ target }) => look({ actor: target.value }));
$("mode").addEventListener("change", ({ target }) => look({ mode: target.value }));
