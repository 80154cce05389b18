// Takes files that are dropped or picked. The server says what each one is.

import { api } from "./api.js";
import { undoing } from "./cast.js";
import { $, number, onClick } from "./dom.js";
import { changeUndoably, draft, isPreset, setAside } from "./draft.js";
import { notify } from "./notices.js";
import { usedTexts } from "./preset-pane.js";
import { server, wrote } from "./server.js";
import { showNew } from "./stories.js";
import { inTurn } from "./tasks.js";
import { showChanged, view } from "./view.js";

// Base64 takes four bytes for three, and the page's own files go along.
const SHARE_OF_A_REQUEST = 0.7;

const fail = (text) => notify(text, { isError: true });

const encoded = (file) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve([{ name: file.name, content: reader.result.split("base64,")[1] ?? "" }]);
    reader.onerror = () => (
      fail(`${file.name}: cannot be read. If it is a folder, open its files.`),
      resolve([])
    );
    reader.readAsDataURL(file);
  });

function fitting(files) {
  let room = server.request_bytes * SHARE_OF_A_REQUEST;
  return files.filter(({ name, size }) => {
    if (size <= room) return (room -= size) >= 0;
    fail(`${name}: ${number(size)} bytes are more than the server takes at once: raise --max-body.`);
    return false;
  });
}

async function openAll(given) {
  const waiting = notify(`Reading ${given.length === 1 ? given[0].name : `${given.length} files`}…`, {
    stays: true,
  });
  const { id, tip } = view.story;
  const opened = await Promise.all(fitting(given).map(encoded))
    .then((files) => api.open(id, { tip, files: files.flat(), opened: draft.opened }))
    .finally(() => waiting.remove());
  const good = opened.files.filter(({ error }) => !error);
  const [forEditor, forStory] = [true, false].map((has) =>
    good.filter(({ files }) => Object.keys(files).length > 0 === has),
  );
  if (opened.story) announce(forStory, takeStory(opened), opened.warnings);
  if (forEditor.length) announce(forEditor, ...addToDraft(forEditor));
  opened.files.forEach(({ error }) => error && fail(error));
}

function announce(files, action, more) {
  const list = new Intl.ListFormat("en").format(files.map(({ name, kind }) => `${name} as a ${kind}`));
  const own = files.flatMap(({ name, warnings }) =>
    warnings.map((each) => (files[1] ? `${name}: ${each}` : each)),
  );
  notify(`Opened ${list}.`, { warnings: [...more, ...own], action });
}

function takeStory({ story, undo, made }) {
  made.forEach(wrote);
  if (story.id !== view.story.id) return showNew(story);
  showChanged(story);
  wrote(story.id);
  return undoing(story, undo);
}

/** A file that is open already keeps its edits. Edits that another text displaces are set aside. */
function addToDraft(outcomes) {
  const [choices, changed, warnings] = [{}, {}, []];
  const texts = [...usedTexts(), ...outcomes.flatMap(({ files }) => Object.values(files))];
  for (const { name: given, kind, files } of outcomes) {
    const entries = Object.entries(files).map(([name, text]) => [
      kind === "template" ? inFolder(name, texts) : name,
      text,
    ]);
    const [[first]] = entries;
    Object.assign(choices, kind === "preset" ? { preset: first } : { file: first });
    const own = Object.keys(files).findLast(isPreset);
    if (kind === "preset" && /\(\d+\)\.\w+$/.test(own) && !/\(\d+\)\.\w+$/.test(given))
      warnings.push(`Another file has the name of ${given}, so it is ${own} here.`);
    for (const [name, text] of entries.filter(([name, text]) => draft.opened[name] !== text)) {
      const earlier = changed[name]?.opened ?? draft.edits[name];
      if (earlier !== undefined && earlier !== text)
        warnings.push(`What was in ${name} is kept in ${setAside(name, earlier)}.`);
      changed[name] = { opened: text };
    }
  }
  return [["Undo", changeUndoably(choices, changed)], warnings];
}

/** A browser does not say which folder a file was in, so it goes where a template looks for it. */
function inFolder(name, texts) {
  const quoted = texts.flatMap((text) =>
    [...text.matchAll(/["'](\w[\w/.-]+)["']/g)].map((match) => match[1]),
  );
  return quoted.find((path) => path.endsWith(`/${name}`) && !/\/[./]/.test(path)) ?? name;
}

onClick("open", () => $("files").click());
$("files").addEventListener("change", ({ target }) => {
  const files = [...target.files];
  target.value = "";
  if (files.length) inTurn(() => openAll(files));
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
