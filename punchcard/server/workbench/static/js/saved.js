// What survives a reload, in the browser's own storage. `area` may be "sessionStorage", which is one tab's.

import { notify } from "./notices.js";

export function recall(key, defaults, area = "localStorage") {
  try {
    return { ...defaults, ...JSON.parse(window[area].getItem(`punchcard.${key}`)) };
  } catch {
    return { ...defaults };
  }
}

/** Says whether it was stored. */
export function remember(key, value, area = "localStorage") {
  try {
    window[area].setItem(`punchcard.${key}`, JSON.stringify(value));
    return true;
  } catch {
    notify("The browser will not store your edits, so download them before you reload.", { isError: true });
    return false;
  }
}

/** `listener` is called when another tab has changed what is kept under `key`. */
export function onRemembered(key, listener) {
  addEventListener("storage", (event) => event.key === `punchcard.${key}` && listener());
}
