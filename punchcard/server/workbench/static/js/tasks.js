// Keeps work in order, so that an older answer can never replace a newer one.

import { report } from "./notices.js";

/** Runs `task` now; or, if it is running, once more when it ends, however often it was asked. */
export function coalesced(task) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await task().catch(report);
    }
    isRunning = false;
  };
}

let queue = Promise.resolve();
let waiting = 0;

/** Runs what the user asked for after all that they asked for before. */
export function inTurn(action) {
  document.body.setAttribute("aria-busy", ++waiting > 0);
  queue = queue
    .then(action)
    .catch(report)
    .finally(() => document.body.setAttribute("aria-busy", --waiting > 0));
  return queue;
}
