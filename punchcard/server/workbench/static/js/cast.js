// Shows and changes the story's cards, lorebooks and player.

import { api } from "./api.js";
import { $, fillSelect, h, onClick } from "./dom.js";
import { notify } from "./notices.js";
import { connect, server, wrote } from "./server.js";
import { showNew } from "./stories.js";
import { inTurn } from "./tasks.js";
import { onView, showChanged, view } from "./view.js";

// The story as the dialog found it. Only what differs from that is sent, so another tab's change stays.
let found;

/** For a notice: takes back one change of the cast, in its own story, and leaves all that came later. */
export function undoing({ id, tip }, undo) {
  const run = async () => {
    showChanged((await api.recast(id, { ...undo, tip: id === view.story.id ? view.story.tip : tip })).story);
    wrote(id);
  };
  return ["Undo", () => inTurn(run)];
}

function drawChoices(id, present, offered) {
  const others = offered.filter((name) => !present.some((each) => each.toLowerCase() === name.toLowerCase()));
  const box = (name, checked) => h("label", {}, h("input", { type: "checkbox", value: name, checked }), name);
  $(id).replaceChildren(...present.map((name) => box(name, "")), ...others.map((name) => box(name)));
}

const chosen = (id) => [...$(id).querySelectorAll(":checked")].map((box) => box.value);

/** A card of the library has no name of its own until it has joined. */
function drawFirst() {
  const staying = chosen("cast-cards").filter((name) => found.cards.includes(name));
  fillSelect(
    $("cast-first"),
    staying.map((name) => [name, name]),
    $("cast-first").value,
  );
  $("cast-first").parentElement.hidden = staying.length < 2;
}

async function open() {
  await connect();
  found = view.story;
  $("cast-form").reset();
  drawChoices("cast-cards", found.cards, server.cards);
  drawChoices("cast-books", found.lorebooks, server.lorebooks);
  drawFirst();
  $("cast-user").value = found.user;
  $("cast-persona").value = found.persona;
  $("cast-error").replaceChildren();
  $("cast-dialog").showModal();
}

const swaps = (kind, before, after) => [
  ...before.filter((name) => !after.includes(name)).map((name) => ({ kind, name })),
  ...after.filter((name) => !before.includes(name)).map((source) => ({ kind, source })),
];

async function apply() {
  if (!$("cast-dialog").open) return;
  const setting = (id, old) => ($(id).value === old ? null : { value: $(id).value });
  const change = {
    tip: found.tip,
    swaps: [
      ...swaps("card", found.cards, chosen("cast-cards")),
      ...swaps("lorebook", found.lorebooks, chosen("cast-books")),
    ],
    first: $("cast-first").value ? setting("cast-first", found.cards[0]) : null,
    user: setting("cast-user", found.user),
    persona: setting("cast-persona", found.persona.replace(/\r\n?/g, "\n")),
  };
  const target = $("cast-form").elements.target.value;
  if (target === "story") {
    const { story, undo, warnings } = await api.recast(found.id, change);
    showChanged(story);
    wrote(story.id);
    notify("Changed the cast and lore.", { warnings, action: undoing(story, undo) });
  } else {
    const title = `${found.title.slice(0, 180)} (${target === "copy" ? "copy" : "new chat"})`;
    const { story } = await api.copy(found.id, { ...change, title, chat: target === "copy" });
    notify(`Started “${title}”.`, { action: showNew(story) });
  }
  $("cast-dialog").close();
}

onView(({ story }) => {
  const chip = (kind) => (name) =>
    h("li", {}, h(kind === "card" ? "span.unseen-label" : "span.quiet", {}, kind), " ", name);
  if (story)
    $("cast").replaceChildren(...story.cards.map(chip("card")), ...story.lorebooks.map(chip("lore")));
});
onClick("cast-open", () => inTurn(open));
$("cast-cards").addEventListener("change", drawFirst);
$("cast-form").addEventListener("submit", (event) => {
  event.preventDefault();
  inTurn(() => apply().catch((error) => $("cast-error").replaceChildren(h("li", {}, error.message))));
});
