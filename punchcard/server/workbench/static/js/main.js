// Starts the page on the story that its address names, or else where it was left, or else on the example.

import "./cast.js";
import "./composer.js";
import "./files.js";
import "./inspector.js";
import "./scenario.js";
import "./turn.js";
import "./turn-list.js";
import { api } from "./api.js";
import { notify } from "./notices.js";
import { drawPresets } from "./preset-pane.js";
import { connect, keep, server } from "./server.js";
import { openAny } from "./stories.js";
import { inBackground } from "./tasks.js";
import { catchUp, lastView, show, view } from "./view.js";

async function start() {
  await connect();
  drawPresets(server.presets);
  const asked = new URLSearchParams(location.search).get("session");
  const id = asked ?? lastView.story?.id;
  try {
    if (id === undefined) show(await api.example());
    else if (id === lastView.story?.id) await catchUp({ from: lastView, follows: true });
    else show(await api.story(id));
  } catch (error) {
    if (!error.isGone) throw error;
    await openAny();
    if (asked) notify(`This server has no story “${asked}”, so “${view.story.title}” is open.`, { isError: true });
  }
  keep(view.story.id);
}

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
inBackground(start);
