// The state at the selected turn, and the Change Log that led to it.

import { api } from "./api.js";
import { $, h, paged, replaceFocused } from "./dom.js";
import { coalesced, inTurn } from "./tasks.js";
import { onView, snapshot } from "./view.js";

const CHILDREN_SHOWN = 100;
const OPEN_AT_FIRST = 200;
const LONGEST_VALUE = 300;

// The branches that the author has opened or closed, by path.
const toggled = new Map();

const keysOf = (pointer) => pointer.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
const dotted = (path) => (path.startsWith("/") ? keysOf(path).join(".") : path);
const isObject = (value) => value !== null && typeof value === "object";

export const drawState = coalesced(async () => {
  if ($("panel-state").hidden) return;
  const { story, at, actor } = await snapshot();
  const viewer = $("state-viewer").value === "player" ? story.user : actor;
  const [{ state }, log] = await Promise.all([api.state(story.id, at, viewer), api.changes(story.id, at)]);
  const changed = (log.items[0]?.id === at ? log.items[0].changes : []).map(({ path }) => dotted(path));
  const tree = children(state, "", { changed, room: OPEN_AT_FIRST });
  $("state").replaceChildren(...(tree.length ? tree : [h("p.empty", {}, "This story has no state.")]));
  const changes = logPage(story.id, log);
  $("changes").replaceChildren(...(changes.length ? changes : [h("p.empty", {}, "Nothing has changed yet.")]));
});

function children(parent, prefix, drawing) {
  const entries = Object.entries(parent);
  drawing.room -= entries.length;
  return paged(entries, CHILDREN_SHOWN, ([key, value]) => node(key, value, prefix + key, drawing));
}

function node(key, value, path, drawing) {
  const isShortList = Array.isArray(value) && value.length <= 20 && !value.some(isObject);
  if (!isObject(value) || isShortList || !Object.keys(value).length) {
    const isChanged = drawing.changed.some((each) => `${each}.`.startsWith(`${path}.`) || path.startsWith(`${each}.`));
    const text = isObject(value) ? Object.values(value).join(", ") || "(empty)" : String(value);
    return h(`div.leaf.${isChanged ? "changed" : ""}`, { "data-path": path }, h("span", {}, key), h("span", {}, text));
  }
  const inside = h("div");
  const fill = () => inside.firstChild ?? inside.append(...children(value, `${path}.`, drawing));
  const summary = h("summary", { onclick: () => (toggled.set(path, !branch.open), fill()) }, key);
  const branch = h("details", {}, summary, inside);
  branch.open = toggled.get(path) ?? drawing.room > 0;
  if (branch.open) fill();
  return branch;
}

function logPage(id, { items, next }) {
  const earlier = () => inTurn(async () => more.isConnected && replaceFocused(more, logPage(id, await api.changes(id, next))));
  const more = h("button.plain", { type: "button", onclick: earlier }, "Earlier changes");
  return [...items.map(logEntry), ...(next === null ? [] : [more])];
}

function logEntry({ speaker, display_text: text, changes, rejected }) {
  const title = speaker === null ? "No message" : `${speaker}: ${text.length > 60 ? `${text.slice(0, 60)}…` : text}`;
  return h("section", {}, h("h4", {}, title), h("ul", {}, changes.map(change), rejected.map(rejection)));
}

function change({ op, path, old, new: value, reason }) {
  const short = (each) => (JSON.stringify(each).length > LONGEST_VALUE ? `${JSON.stringify(each).slice(0, LONGEST_VALUE)}…` : JSON.stringify(each));
  const was = old !== null && h("del", {}, short(old));
  const now = op === "remove" ? " removed" : [was && " → ", h("ins", {}, short(value))];
  return h("li", {}, h("code", {}, dotted(path)), " ", was, now, reason && h("span.quiet", {}, ` · ${reason}`));
}

const rejection = ({ text, code, message }) =>
  h("li", {}, h("span.badge.bad", {}, "rejected"), " ", h("code", {}, text), h("span.quiet", {}, ` ${message || code}`));

onView(drawState);
$("state-viewer").addEventListener("change", drawState);
