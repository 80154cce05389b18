// What is being looked at: one branch of a story, a turn on that, an actor and a mode.

import { api } from "./api.js";
import { recall, remember } from "./saved.js";

const PAGE = 50;
const PAGES_KEPT = 40;

// Where this tab was, or else where any was last.
export const lastView = recall("view", recall("view", { actor: null, mode: "normal" }), "sessionStorage");

export const view = { story: null, depth: 0, actor: lastView.actor, mode: lastView.mode };

const listeners = [];
let pages = new Map();

export const onView = (listener) => listeners.push(listener);

export function look(changes) {
  if ("story" in changes || "actor" in changes) pages = new Map();
  Object.assign(view, changes);
  remember("view", view);
  remember("view", view, "sessionStorage");
  listeners.forEach((listener) => listener(changes));
}

export const actors = ({ cards, user }) => [
  ...cards.map((name) => [name, name]),
  ...(cards.includes(user) ? [] : [[user, `${user} (player)`]]),
  ["@narrator", "Narrator"],
];

export function show(story, depth = Math.min(story.head_depth, story.length - 1)) {
  const actor = actors(story).some(([name]) => name === view.actor) ? view.actor : story.cards[0];
  if (story.id !== view.story?.id)
    history.replaceState(null, "", `?${new URLSearchParams({ session: story.id })}`);
  look({ story, actor, depth: Math.min(depth, story.length - 1) });
}

/** The open story after a change of its cast. A turn that this added is selected. */
export function showChanged(story) {
  if (story.id === view.story.id) show(story, story.tip === view.story.tip ? view.depth : story.length - 1);
}

/** Reads the story again, and says whether it has moved on. If so the view follows, unless it was on an older turn. */
export async function catchUp({ from = view, redraws = false, follows } = {}) {
  const { story: old, depth } = from;
  const latest = await api.story(old.id);
  const hasMoved = latest.head !== old.head;
  follows ??= depth === old.length - 1 || depth === old.head_depth;
  if (hasMoved && follows) show(latest);
  else {
    const story = latest.tip === old.tip ? latest : await api.story(old.id, old.tip).catch(() => latest);
    if (redraws || JSON.stringify(story) !== JSON.stringify(view.story)) show(story, depth);
  }
  return hasMoved;
}

function pageAt(depth) {
  const start = depth - (depth % PAGE);
  if (!pages.has(start)) {
    const [page, own] = [{}, pages];
    page.loading = api.rows(view.story.id, { tip: view.story.tip, actor: view.actor, start, limit: PAGE });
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
