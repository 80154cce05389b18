// What the server offers, and keeping in step with it: through its restarts, and with other tabs and programs.

import { api, hooks } from "./api.js";
import { dropCopy, keepCopy, restoreCopies } from "./copies.js";
import { $ } from "./dom.js";
import { coalesced, inBackground } from "./tasks.js";
import { catchUp, view } from "./view.js";

const RETRY_MS = 1000;

export const server = { cards: [], lorebooks: [], presets: [], model: null };

const tabs = new BroadcastChannel("punchcard");
const unsaved = new Set();

export async function connect() {
  const found = await api.library();
  if (found.run !== server.run) await restoreCopies(found);
  Object.assign(server, found);
  $("play").setAttribute("aria-disabled", !server.model);
  $("play").title = server.model
    ? `Add the message, if there is one, and have ${server.model} reply`
    : "To play, start the server with --upstream and --upstream-model";
}

const save = coalesced(async () => {
  // The server may have been restarted unnoticed, and a copy bears the name of its run.
  if (!server.has_store) await connect();
  for (const id of unsaved) {
    unsaved.delete(id);
    if (server.has_store) continue;
    await keepCopy(id, server.run).catch((error) => {
      if (error.isGone) return dropCopy(id, server.run);
      unsaved.add(id);
      throw error;
    });
  }
});

/** Call it when a story was made or changed, or has been found to have changed. */
export function keep(id) {
  unsaved.add(id);
  save();
}

/** Call it after each write. */
export function wrote(id) {
  keep(id);
  tabs.postMessage(id);
}

const follow = (options) =>
  inBackground(async () => {
    if (view.story && (await catchUp(options))) keep(view.story.id);
  });

hooks.missing = connect;
hooks.silent = async () => {
  if (!$("offline").hidden) return;
  $("offline").hidden = false;
  while (
    !(await connect().then(
      () => true,
      () => false,
    ))
  )
    await new Promise((wake) => setTimeout(wake, RETRY_MS));
  $("offline").hidden = true;
  if (view.story) follow({ redraws: true }).then(() => keep(view.story.id));
  else location.reload();
};

tabs.addEventListener("message", ({ data }) => data === view.story?.id && follow({ redraws: true }));
addEventListener("focus", () => follow());
