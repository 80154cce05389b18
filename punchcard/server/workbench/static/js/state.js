// The state at the selected turn, and the Change Log that led to it.

import { api } from "./api.js";
import { changeRow, dotted, rejectionRow } from "./changes.js";
import { $, button, h, paged, redraw, replaceFocused } from "./dom.js";
import { coalesced, inTurn } from "./tasks.js";
import { onView, snapshot, view } from "./view.js";

const CHILDREN_SHOWN = 100;
const OPEN_AT_FIRST = 200;

// The branches that the author has opened or closed, by path.
const toggled = new Map();

const isObject = (value) => value !== null && typeof value === "object";

export const drawState = coalesced(async () => {
  if ($("panel-state").hidden || !view.story) return;
  const { story, at, actor } = await snapshot();
  const viewer = { author: "@host", player: story.user, actor }[$("state-viewer").value];
  const readLog = (cursor) => api.changes(story.id, { at, actor: viewer, cursor });
  const [{ state }, log] = await Promise.all([api.state(story.id, at, viewer), readLog()]);
  const changed = (log.items[0]?.id === at ? log.items[0].changes : []).map(({ path }) => dotted(path));
  const tree = children(state, "", { changed, room: OPEN_AT_FIRST });
  redraw($("state"), tree.length ? tree : [h("p.empty", {}, "This story has no state.")]);
  const changes = logPage(log, readLog);
  redraw($("changes"), changes.length ? changes : [h("p.empty", {}, "Nothing has changed yet.")]);
});

function children(parent, prefix, drawing) {
  const entries = Object.entries(parent);
  drawing.room -= entries.length;
  return paged(entries, CHILDREN_SHOWN, ([key, value]) => node(key, value, prefix + key, drawing));
}

function node(key, value, path, drawing) {
  const isShortList = Array.isArray(value) && value.length <= 20 && !value.some(isObject);
  if (!isObject(value) || isShortList || !Object.keys(value).length) {
    const isChanged = drawing.changed.some(
      (each) => `${each}.`.startsWith(`${path}.`) || path.startsWith(`${each}.`),
    );
    const text = isObject(value) ? Object.values(value).join(", ") || "(empty)" : String(value);
    return h(
      `div.leaf.${isChanged ? "changed" : ""}`,
      { "data-path": path },
      h("span", {}, key),
      h("span", {}, text),
    );
  }
  const inside = h("div");
  const fill = () => inside.firstChild ?? inside.append(...children(value, `${path}.`, drawing));
  const summary = h("summary", { onclick: () => (toggled.set(path, !branch.open), fill()) }, key);
  const branch = h("details", {}, summary, inside);
  branch.open = toggled.get(path) ?? drawing.room > 0;
  if (branch.open) fill();
  return branch;
}

function logPage({ items, next }, readLog) {
  const earlier = async () => more.isConnected && replaceFocused(more, logPage(await readLog(next), readLog));
  const more = button("Earlier changes", () => inTurn(earlier), "plain");
  return [...items.map(logEntry), ...(next === null ? [] : [more])];
}

function logEntry({ speaker, excerpt, changes, rejected, withheld }) {
  const secret = withheld > 0 && h("li", {}, h("span.badge.warn", {}, `${withheld} withheld`));
  return h(
    "section",
    {},
    h("h4", {}, speaker, h("span.quiet", {}, excerpt)),
    h("ul", {}, changes.map(changeRow), rejected.map(rejectionRow), secret),
  );
}

onView(drawState);
$("state-viewer").addEventListener("change", drawState);
