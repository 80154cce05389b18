// What is being looked at: a story, one branch of it, a turn on that, an actor and a mode.

import { api } from "./api.js";
import { recall, remember } from "./saved.js";

const PAGE = 50;
const PAGES_KEPT = 40;

export const view = recall("view", {
  story: null,
  spare: null,
  tip: 0,
  length: 1,
  depth: 0,
  actor: null,
  mode: "normal",
});

// The server may have forgotten it, so nothing is drawn until it has been opened again.
export const lastStory = view.story?.id;
view.story = null;

const listeners = [];
let pages = new Map();

export const onView = (listener) => listeners.push(listener);

export function look(changes) {
  if (["story", "tip", "actor"].some((key) => key in changes)) pages = new Map();
  Object.assign(view, changes);
  remember("view", view);
  listeners.forEach((listener) => listener(changes));
}

export const actors = ({ cards, user }) => [
  ...cards.map((name) => [name, name]),
  ...(cards.includes(user) ? [] : [[user, `${user} (player)`]]),
  ["@narrator", "Narrator"],
];

/** Goes to the story's head, or with `keepPlace` stays at the same turn of a story that was taken again. */
export async function openStory(story, keepPlace = false) {
  const branch = keepPlace ? { tip: view.tip } : await api.branch(story.id);
  const actor = actors(story).some(([name]) => name === view.actor) ? view.actor : story.cards[0];
  const depth = keepPlace ? view.depth : branch.length - 1;
  const [left, spare] = [view.story?.id ?? lastStory, view.spare];
  const isAnother = left !== story.id;
  look({ story, ...branch, depth, actor, spare: isAnother ? left : spare });
  // The story before stays, for Undo. The one before that goes, if it was the page's own.
  if (isAnother && spare?.startsWith("workbench-") && spare !== story.id)
    await api.erase(spare).catch(() => {});
}

function pageAt(depth) {
  const start = depth - (depth % PAGE);
  if (!pages.has(start)) {
    const [page, own] = [{}, pages];
    page.loading = api.rows(view.story.id, { tip: view.tip, actor: view.actor, start, limit: PAGE });
    page.loading.then(
      (rows) => (page.rows = rows),
      () => own.delete(start),
    );
    pages.set(start, page);
    if (pages.size > PAGES_KEPT) pages.delete(pages.keys().next().value);
  }
  return pages.get(start);
}

export const rowAt = async (depth) => (await pageAt(depth).loading)[depth % PAGE];

export const loadedRowAt = (depth) => pages.get(depth - (depth % PAGE))?.rows?.[depth % PAGE];

/** The view as it is at the moment of the call, with its turn's id. */
export async function snapshot() {
  const { story, actor, mode, depth } = view;
  return { story, actor, mode, at: (await rowAt(depth)).id };
}
