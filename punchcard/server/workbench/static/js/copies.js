// A server with no store forgets its stories when it stops, so the browser keeps a save of each.

import { api } from "./api.js";
import { notify } from "./notices.js";

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;

async function saves(action) {
  database ??= done(
    Object.assign(indexedDB.open("punchcard"), {
      onupgradeneeded: ({ target }) => target.result.createObjectStore("saves", { keyPath: "id" }),
    }),
  );
  return done(action((await database).transaction("saves", "readwrite").objectStore("saves")));
}

/** One tab at a time, or an older save could be written over a newer one. */
const alone = (task) =>
  navigator.locks.request("punchcard.saves", task).catch((error) => {
    if (error.status !== undefined) throw error;
    notify("The browser will not keep your stories: download them before the server stops.", {
      isError: true,
    });
  });

/** `run` names the server's present run. */
export const keepCopy = (id, run) =>
  alone(async () => {
    const save = await api.save(id);
    await saves((store) => store.put({ id, run, save }));
  });

export const dropCopy = (id) => alone(() => saves((store) => store.delete(id)));

/** Gives the server the stories of its earlier runs. */
export const restoreCopies = (run) =>
  alone(async () => {
    for (const copy of (await saves((store) => store.getAll())).filter((each) => each.run !== run)) {
      try {
        await api.restore(copy.id, copy.save);
      } catch (error) {
        if (!error.status) throw error;
        // The copy stays as it is, also if a program has given its id to another story.
        notify(`The story ${copy.id} could not be brought back: ${error.message}`, { isError: true });
        continue;
      }
      await saves((store) => store.put({ ...copy, run }));
    }
  });
