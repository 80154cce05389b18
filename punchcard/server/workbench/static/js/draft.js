// The author's files, which lie over the library's: those opened from disk, and the edits to any.

import { onRemembered, recall, remember } from "./saved.js";

const DEFAULTS = { preset: "rpg.yaml", file: null, opened: {}, edits: {} };

export const draft = recall("draft", DEFAULTS);

const listeners = [];

export const onDraft = (listener) => listeners.push(listener);

export const ownFiles = () => ({ ...draft.opened, ...draft.edits });

export const request = () => ({ preset: draft.preset, files: ownFiles() });

export const isPreset = (name) => /\.(ya?ml|json)$/i.test(name);

export function change(changes) {
  Object.assign(draft, changes);
  remember("draft", draft);
  listeners.forEach((listener) => listener(changes));
}

export const without = (files, names) =>
  Object.fromEntries(Object.entries(files).filter(([name]) => !names.includes(name)));

// Or else the next key pressed here would write over what was typed in the other tab.
onRemembered("draft", () => {
  const { opened, edits } = recall("draft", DEFAULTS);
  Object.assign(draft, { opened, edits });
  listeners.forEach((listener) => listener({ opened, edits }));
});
