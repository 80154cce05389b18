// The turns of one branch. Only the rows in view exist.

import { api } from "./api.js";
import { $, counted, h, number } from "./dom.js";
import { coalesced, inTurn } from "./tasks.js";
import { loadedRowAt, look, onView, rowAt, show, view } from "./view.js";

const ROW_REM = 5.25;
const MARGIN = 4;

const list = $("turns");
const rowHeight = () => ROW_REM * parseFloat(getComputedStyle(document.documentElement).fontSize);
const elements = new WeakMap();

function depthsInView() {
  const first = Math.max(Math.floor(list.scrollTop / rowHeight()) - MARGIN, 0);
  const last = Math.min(
    Math.ceil((list.scrollTop + list.clientHeight) / rowHeight()) + MARGIN,
    view.story.length - 1,
  );
  const depths = Array.from({ length: last - first + 1 }, (_, index) => first + index);
  return [...new Set([...depths, view.depth])].sort((a, b) => a - b);
}

const draw = coalesced(async () => {
  if (!view.story) return;
  await Promise.all(depthsInView().map(rowAt));
  const rows = depthsInView().map(loadedRowAt);
  // The view changed meanwhile, so another draw is due.
  if (rows.includes(undefined)) return;
  const wanted = rows.map(placed);
  [...$("turn-rows").children].filter((each) => !wanted.includes(each)).forEach((each) => each.remove());
  wanted.forEach(
    (each, index) =>
      each.isConnected || $("turn-rows").insertBefore(each, $("turn-rows").children[index] ?? null),
  );
  list.setAttribute("aria-activedescendant", `turn-${view.depth}`);
});

function placed(row) {
  if (!elements.has(row)) elements.set(row, option(row));
  const element = elements.get(row);
  element.style.top = `${row.depth * ROW_REM}rem`;
  element.setAttribute("aria-selected", row.depth === view.depth);
  element.classList.toggle("later", row.depth > view.depth);
  return element;
}

function option(row) {
  const actor = view.actor === "@narrator" ? "the narrator" : view.actor;
  const isFork = row.siblings.length > 1;
  const classes = [
    row.role,
    isFork && "fork",
    !row.seen && "unseen",
    row.depth === view.story.length - 1 && "last",
  ];
  return h(
    ["div.turn", ...classes.filter(Boolean)].join("."),
    {
      id: `turn-${row.depth}`,
      role: "option",
      "aria-posinset": row.depth + 1,
      "aria-setsize": view.story.length,
      "data-depth": row.depth,
    },
    h(
      "div.row",
      {},
      h("strong", {}, row.speaker),
      isFork && swipes(row),
      row.route && row.route !== "chat" && h("span.badge", {}, row.route),
      row.hidden && h("span.badge", {}, "hidden"),
      row.secret &&
        (row.seen ? h("span.badge.warn", {}, "secret") : h("span.badge.bad", {}, `unknown to ${actor}`)),
      h("span.depth", {}, number(row.depth)),
    ),
    h("p", {}, row.excerpt),
  );
}

/** An option may hold no button, and the keyboard has its arrows. */
function swipes(row) {
  const arrow = (step, sign) => h("span", { "data-step": step, "aria-hidden": true }, sign);
  const place = `${row.siblings.indexOf(row.id) + 1} of ${row.siblings.length}`;
  return h("span.swipes", { title: "Swipes and branches" }, arrow(-1, "‹"), place, arrow(1, "›"));
}

async function switchBranch(depth, step) {
  const { siblings, id } = await rowAt(depth);
  const sibling = siblings.at((siblings.indexOf(id) + step) % siblings.length);
  if (sibling !== id) show(await api.story(view.story.id, sibling), depth);
}

const select = (depth) => look({ depth: Math.min(Math.max(depth, 0), view.story.length - 1) });

function revealSelected() {
  const top = view.depth * rowHeight();
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + rowHeight() - list.clientHeight), top);
  draw();
}

onView(() => {
  $("turn-count").textContent = counted(view.story.length - 1, "turn");
  $("turn-rows").style.height = `${view.story.length * ROW_REM}rem`;
  revealSelected();
});
list.addEventListener("scroll", draw);
new ResizeObserver(revealSelected).observe(list);

list.addEventListener("click", ({ target }) => {
  const depth = Number(target.closest(".turn")?.dataset.depth);
  const step = Number(target.dataset.step);
  if (depth >= 0) inTurn(() => (step ? switchBranch(depth, step) : select(depth)));
});

list.addEventListener("keydown", (event) => {
  const page = Math.max(Math.floor(list.clientHeight / rowHeight()), 1);
  const move = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[
    event.key
  ];
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!(move || step) || event.altKey || event.metaKey) return;
  event.preventDefault();
  inTurn(() => (step ? switchBranch(view.depth, step) : select(view.depth + move)));
});
