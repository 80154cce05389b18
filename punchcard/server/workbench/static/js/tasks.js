// Keeps work in order, so that an older answer can never replace a newer one.

import { report } from "./notices.js";

let running = 0;

/** The page is marked as busy until it has settled. */
export function busy(work) {
  document.body.setAttribute("aria-busy", ++running > 0);
  return work.finally(() => document.body.setAttribute("aria-busy", --running > 0));
}

/** A silent server and a deleted story are each announced once, and not by all who notice. */
const reportOwn = (error) => error.status === 0 || error.isGone || report(error);

/** Runs `task` now; or, if it is running, once more when it ends, however often it was asked. */
export function coalesced(task) {
  let isRunning = false;
  let isWanted = false;
  const run = async () => {
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await task().catch(reportOwn);
    }
    isRunning = false;
  };
  return () => {
    isWanted = true;
    if (!isRunning) busy(run());
  };
}

let queue = Promise.resolve();

const enqueue = (action, onError) => busy((queue = queue.then(action).catch(onError)));

/** Runs what the user asked for after all that they asked for before. Gives the error, if it failed. */
export const inTurn = (action) => enqueue(action, (error) => (error.isGone || report(error), error));

/** In the same line, for what the user did not ask for. */
export const inBackground = (action) => enqueue(action, reportOwn);
