// The author's files, which lie over the library's: those opened from disk, and the edits to any.
// `budget` and `switch` are what is being tried out on top of the preset.

import { notify } from "./notices.js";
import { onRemembered, recall, remember } from "./saved.js";

const DEFAULTS = { preset: "rpg.yaml", file: null, budget: null, switch: {}, opened: {}, edits: {} };

// The files are every tab's. Which of them is in use is this tab's own.
export const draft = recall("choice", recall("draft", DEFAULTS), "sessionStorage");

const listeners = [];
let isStored = true;

export const onDraft = (listener) => listeners.push(listener);

export const ownFiles = () => ({ ...draft.opened, ...draft.edits });

export const request = () => ({
  preset: draft.preset,
  files: ownFiles(),
  budget: draft.budget,
  switch: draft.switch,
});

export const isPreset = (name) => /\.(ya?ml|json)$/i.test(name);

export const without = (files, names) =>
  Object.fromEntries(Object.entries(files).filter(([name]) => !names.includes(name)));

/** Takes in what other tabs have written, unless this one holds edits that the browser would not store. */
function readFiles() {
  const { opened, edits } = isStored ? recall("draft", draft) : draft;
  return Object.assign(draft, { opened, edits });
}

const versionOf = (name) => ({ opened: draft.opened[name], edit: draft.edits[name] });

/** `files` gives each name its `opened` text and its `edit`; what is left out of one is dropped. */
export function change(choices, files = {}) {
  readFiles();
  for (const [name, { opened, edit }] of Object.entries(files)) {
    draft.opened = opened === undefined ? without(draft.opened, [name]) : { ...draft.opened, [name]: opened };
    draft.edits = edit === undefined ? without(draft.edits, [name]) : { ...draft.edits, [name]: edit };
  }
  if (choices.preset && choices.preset !== draft.preset)
    choices = { file: null, budget: null, switch: {}, ...choices };
  Object.assign(draft, choices);
  isStored = remember("draft", draft);
  remember("choice", without(draft, ["opened", "edits"]), "sessionStorage");
  const changes = { ...choices, ...(Object.keys(files).length && { files }) };
  listeners.forEach((listener) => listener(changes));
}

/** Keeps a text that lost its place, as a file beside the one that has it now. Returns the new name. */
export function setAside(name, text) {
  const numbered = (number) => name.replace(/(?=\.\w+$)/, number === 1 ? " (before)" : ` (before ${number})`);
  let number = 1;
  while (numbered(number) in ownFiles()) number++;
  change({}, { [numbered(number)]: { opened: text } });
  return numbered(number);
}

/** As `change`. Returns what takes back this change alone, and overwrites nothing that was written since. */
export function changeUndoably(choices, files) {
  const { preset } = readFiles();
  const names = Object.keys(files);
  const versions = () => names.map(versionOf);
  const before = versions();
  change(choices, files);
  const after = JSON.stringify(versions());
  return () => {
    readFiles();
    const back = choices.preset === draft.preset ? { preset } : {};
    if (JSON.stringify(versions()) === after)
      return change(back, Object.fromEntries(names.map((name, index) => [name, before[index]])));
    change(back);
    const old = names.map((name, index) => [name, before[index].edit ?? before[index].opened]);
    const kept = old.filter(([, text]) => text !== undefined).map(([name, text]) => setAside(name, text));
    const warnings = kept.map((name) => `The earlier text is in ${name}.`);
    notify(`${names.join(" and ")} changed since, and will stay.`, { warnings });
  };
}

onRemembered("draft", () => {
  const old = JSON.stringify(ownFiles());
  readFiles();
  if (JSON.stringify(ownFiles()) !== old) listeners.forEach((listener) => listener({ files: {} }));
});
