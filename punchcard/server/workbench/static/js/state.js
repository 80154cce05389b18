// The state at the selected turn, and the Change Log that led to it.

import { api } from "./api.js";
import { $, h, paged, redraw, replaceFocused } from "./dom.js";
import { coalesced, inTurn } from "./tasks.js";
import { onView, snapshot } from "./view.js";

const CHILDREN_SHOWN = 100;
const OPEN_AT_FIRST = 200;
const LONGEST_VALUE = 300;

// The branches that the author has opened or closed, by path.
const toggled = new Map();

const keysOf = (pointer) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
const dotted = (path) => (path.startsWith("/") ? keysOf(path).join(".") : path);
const shortened = (text) => (text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text);
const isObject = (value) => value !== null && typeof value === "object";

export const drawState = coalesced(async () => {
  if ($("panel-state").hidden) return;
  const { story, at, actor } = await snapshot();
  const viewer = $("state-viewer").value === "player" ? story.user : actor;
  const [{ state }, log] = await Promise.all([api.state(story.id, at, viewer), readLog(story.id, at, viewer)]);
  const changed = (log.items[0]?.id === at ? log.items[0].changes : []).map(({ path }) => dotted(path));
  const tree = children(state, "", { changed, room: OPEN_AT_FIRST });
  redraw($("state"), tree.length ? tree : [h("p.empty", {}, "This story has no state.")]);
  const changes = logPage(story.id, log, viewer);
  redraw($("changes"), changes.length ? changes : [h("p.empty", {}, "Nothing has changed yet.")]);
});

/** A page of the log as the viewer knows it. Each turn's `secrets` are the changes that it is not told of. */
async function readLog(id, cursor, viewer) {
  const [known, whole] = await Promise.all([viewer, "@host"].map((actor) => api.changes(id, cursor, actor)));
  const items = known.items.map((turn, index) => ({
    ...whole.items[index],
    changes: turn.changes,
    secrets: whole.items[index].changes.filter(({ path }) => !turn.changes.some((each) => each.path === path)),
  }));
  return { ...known, items };
}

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

function logPage(id, { items, next }, viewer) {
  const earlier = async () => {
    if (more.isConnected) replaceFocused(more, logPage(id, await readLog(id, next, viewer), viewer));
  };
  const more = h("button.plain", { type: "button", onclick: () => inTurn(earlier) }, "Earlier changes");
  return [...items.map(logEntry), ...(next === null ? [] : [more])];
}

function logEntry({ speaker, display_text: text, changes, secrets, rejected }) {
  return h(
    "section",
    {},
    h("h4", {}, speaker ?? "No message", h("span.quiet", {}, shortened(text ?? ""))),
    h(
      "ul",
      {},
      changes.map(change),
      secrets.map(secret),
      rejected.map(rejection),
    ),
  );
}

function change({ op, path, old, new: value, reason }) {
  const was = old !== null && h("del", {}, shortened(JSON.stringify(old)));
  const now = op === "remove" ? " removed" : [was && " → ", h("ins", {}, shortened(JSON.stringify(value)))];
  return h(
    "li",
    {},
    h("code", {}, dotted(path)),
    " ",
    was,
    now,
    reason && h("span.quiet", {}, ` · ${reason}`),
  );
}

const secret = ({ path }) =>
  h("li", {}, h("code", {}, dotted(path)), " ", h("span.badge.warn", {}, "secret"));

const rejection = ({ text, code, message }) =>
  h(
    "li",
    {},
    h("span.badge.bad", {}, "rejected"),
    " ",
    h("code", {}, text),
    h("span.quiet", {}, ` ${message || code}`),
  );

onView(drawState);
$("state-viewer").addEventListener("change", drawState);
