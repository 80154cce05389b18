// A server with no store forgets its stories when it stops, so the browser keeps a save of each.

import { api } from "./api.js";
import { counted, download } from "./dom.js";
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

/** A copy from another run is not this server's story to lose: it is one that could not be brought back. */
export const dropCopy = (id, run) =>
  alone(async () => {
    if ((await saves((store) => store.get(id)))?.run === run) await saves((store) => store.delete(id));
  });

/** Gives the server the stories of its earlier runs. One that has a store takes them over. */
export const restoreCopies = ({ run, has_store: hasStore }) =>
  alone(async () => {
    let moved = 0;
    for (const copy of (await saves((store) => store.getAll())).filter((each) => each.run !== run)) {
      try {
        await api.restore(copy.id, copy.save);
      } catch (error) {
        if (!error.status) throw error;
        offer(copy, error.message);
        continue;
      }
      await saves((store) => (hasStore ? store.delete(copy.id) : store.put({ ...copy, run })));
      if (hasStore) moved++;
    }
    if (moved) notify(`Moved ${counted(moved, "story", "stories")} from this browser into the server's store.`);
  });

/** The copy stays as it is, also if a program has given its id to another story, until the author has it. */
function offer({ id, run, save }, cause) {
  const take = () => {
    download(`${id}.save.json`, save);
    notify(`The browser keeps ${id} too.`, { action: ["Delete", () => dropCopy(id, run)], stays: true });
  };
  notify(`The story ${id} could not be brought back: ${cause}`, { isError: true, action: ["Download", take] });
}
