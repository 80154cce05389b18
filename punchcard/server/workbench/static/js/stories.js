// The list of stories: opens, names, downloads and, only when asked twice, deletes one.

import { api, hooks } from "./api.js";
import { dropCopy } from "./copies.js";
import { $, button, download, h, onClick, replaceFocused } from "./dom.js";
import { notify } from "./notices.js";
import { connect, keep, server, wrote } from "./server.js";
import { inBackground, inTurn } from "./tasks.js";
import { catchUp, onView, show, view } from "./view.js";

const when = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

async function open(id) {
  show(await api.story(id));
  keep(id);
}

/** Shows a story that was just made, and gives the way back for a notice. */
export function showNew(story) {
  const { id } = view.story;
  show(story);
  wrote(story.id);
  return ["Back", () => inTurn(() => open(id))];
}

/** The one last played, or else a new example. */
export async function openAny() {
  const [latest] = (await api.stories()).items;
  await open((latest ?? (await api.example())).id);
}

hooks.gone = (id) =>
  inBackground(async () => {
    if (id !== view.story?.id) return;
    const { title } = view.story;
    await dropCopy(id, server.run);
    await openAny();
    notify(`“${title}” no longer exists on the server, so “${view.story.title}” is open.`, { isError: true });
  });

/** A failure is told inside the dialog, which covers the notices. */
const act = (action) =>
  inTurn(async () => {
    $("stories-error").replaceChildren();
    await action().catch((error) => $("stories-error").append(h("li", {}, error.message)));
  });

async function rename(id, title) {
  await api.rename(id, title);
  wrote(id);
  await catchUp();
}

async function erase(id) {
  await api.erase(id);
  await dropCopy(id, server.run);
  if (id === view.story.id) await openAny();
  wrote(id);
  await drawList();
  $("stories-close").focus();
}

function row({ id, title, cards, played }) {
  const name = h("input.wide", { value: title, "aria-label": "Name", maxlength: 200 });
  name.addEventListener("change", () =>
    name.value.trim() ? act(() => rename(id, name.value)) : (name.value = name.defaultValue),
  );
  const ask = () => {
    [actions.hidden, question.hidden] = [true, false];
    question.lastChild.focus();
  };
  const actions = h(
    "div.row",
    {},
    h("span.quiet.wide", {}, `${cards.join(", ")} · ${when.format(new Date(played))}`),
    button(
      "Download",
      () => act(async () => download(`${name.value}.save.json`, await api.save(id))),
      "plain",
    ),
    button("Delete…", ask, "plain"),
  );
  const question = h(
    "div.row",
    { hidden: "" },
    h("span.wide", {}, "With every branch and memory?"),
    button("Delete for good", () => act(() => erase(id)), "danger"),
    button("Keep", () => ([actions.hidden, question.hidden] = [false, true]) && actions.lastChild.focus()),
  );
  const opening = () => act(() => open(id).then(() => $("stories-dialog").close()));
  const last = id === view.story.id ? h("span.badge.good", {}, "open now") : button("Open", opening);
  return h("li", { "data-id": id }, h("div.row", {}, name, last), actions, question);
}

async function page(cursor) {
  const { items, next } = await api.stories(cursor);
  const older = () => act(async () => more.isConnected && replaceFocused(more, await page(next)));
  const more = h("li", {}, button("Older stories", older, "plain"));
  return [...items.map(row), ...(next ? [more] : [])];
}

async function drawList() {
  await connect();
  $("stories-place").textContent = server.has_store
    ? "They are in the server's store."
    : "The server has no --store, so this browser keeps them across a restart.";
  $("stories").replaceChildren(...(await page()));
}

onView(({ story }) => story && ($("story-title").textContent = $("story-title").title = story.title));
onClick("stories-open", () =>
  inTurn(async () => {
    $("stories-error").replaceChildren();
    await drawList();
    $("stories-dialog").showModal();
  }),
);
onClick("stories-example", () =>
  act(async () => {
    showNew(await api.example());
    $("stories-dialog").close();
  }),
);
