// What survives a reload, in the browser's own storage.

import { notify } from "./notices.js";

export function recall(key, defaults) {
  try {
    return { ...defaults, ...JSON.parse(localStorage.getItem(`punchcard.${key}`)) };
  } catch {
    return { ...defaults };
  }
}

export function remember(key, value) {
  try {
    localStorage.setItem(`punchcard.${key}`, JSON.stringify(value));
  } catch {
    notify("The browser will not store your edits, so download them before you reload.", { isError: true });
  }
}

/** `listener` is called when another tab has changed what is kept under `key`. */
export function onRemembered(key, listener) {
  addEventListener("storage", (event) => event.key === `punchcard.${key}` && listener());
}
