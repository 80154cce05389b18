// Takes files that are dropped or picked. The server says what each one is.

import { api } from "./api.js";
import { wayBack } from "./cast.js";
import { $, onClick } from "./dom.js";
import { change, draft, without } from "./draft.js";
import { notify, report } from "./notices.js";
import { usedTexts } from "./preset-pane.js";
import { inTurn } from "./tasks.js";
import { openStory, view } from "./view.js";

async function openAll(files) {
  const kinds = [];
  let chat = null;
  for (const file of files) {
    const kind = await open(file, kinds.includes("card"), files.length === 1).catch(
      (error) => void report(error),
    );
    // A card that came after a chat has started a story without it.
    if (kind === "card" && chat) await open(chat).catch(report);
    if (kind === "chat") chat = file;
    kinds.push(kind);
  }
}

async function open(file, join = false, canUndo = false) {
  const waiting = notify(`Reading ${file.name}…`);
  const { kind, story, files, warnings } = await api
    .open(view.story.id, file, join)
    .finally(() => waiting.remove());
  const undo = story ? wayBack() : addToDraft(kind, files);
  if (story) await openStory(story, kind === "lorebook");
  notify(`Opened ${file.name} as a ${kind}.`, { warnings, undo: canUndo && undo });
  return kind;
}

function addToDraft(kind, given) {
  const before = { ...draft };
  const files = Object.fromEntries(
    Object.entries(given).map(([name, text]) => [kind === "template" ? inFolder(name) : name, text]),
  );
  const names = Object.keys(files);
  const chosen = kind === "preset" ? { preset: names[0], file: null } : { file: names[0] };
  change({ opened: { ...draft.opened, ...files }, edits: without(draft.edits, names), ...chosen });
  return () => change(before);
}

/** A browser does not say which folder a file was in, so it goes where a template looks for it. */
function inFolder(name) {
  const quoted = usedTexts().flatMap((text) =>
    [...text.matchAll(/["']([\w/.-]+)["']/g)].map((match) => match[1]),
  );
  return quoted.find((path) => path.endsWith(`/${name}`)) ?? name;
}

onClick("open", () => $("files").click());
$("files").addEventListener("change", ({ target }) => {
  const files = [...target.files];
  target.value = "";
  inTurn(() => openAll(files));
});

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragenter", (event) => ($("drop").hidden = !hasFiles(event)));
addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
$("drop").addEventListener("dragleave", () => ($("drop").hidden = true));
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  const files = [...event.dataTransfer.files];
  event.preventDefault();
  $("drop").hidden = true;
  inTurn(() => openAll(files));
});
