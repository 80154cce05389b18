// Starts the page where it was left, or else on the example.

import "./cast.js";
import "./composer.js";
import "./files.js";
import "./inspector.js";
import "./scenario.js";
import "./turn-list.js";
import { api } from "./api.js";
import { report } from "./notices.js";
import { setPresets } from "./preset-pane.js";
import { inTurn } from "./tasks.js";
import { lastStory, openStory } from "./view.js";

async function start() {
  setPresets((await api.library()).presets);
  const asked = new URLSearchParams(location.search).get("session");
  history.replaceState(null, "", location.pathname);
  const id = asked ?? lastStory;
  const story = id && (await api.story(id).catch((error) => void (asked && report(error))));
  await openStory(story || (await api.example()), Boolean(story) && !asked);
}

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
inTurn(start);
