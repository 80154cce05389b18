// Shows and changes the story's cards, lorebooks and player.

import { api } from "./api.js";
import { $, h, onClick } from "./dom.js";
import { notify } from "./notices.js";
import { inTurn } from "./tasks.js";
import { onView, openStory, view } from "./view.js";

/** For a notice's Undo: call it before the story is replaced. */
export function wayBack() {
  const { id } = view.story;
  return () => inTurn(async () => openStory(await api.story(id)));
}

function drawChoices(id, present, offered) {
  const others = offered.filter((name) => !present.some((each) => each.toLowerCase() === name.toLowerCase()));
  const box = (name, checked) => h("label", {}, h("input", { type: "checkbox", value: name, checked }), name);
  $(id).replaceChildren(...present.map((name) => box(name, "")), ...others.map((name) => box(name)));
}

const chosen = (id) => [...$(id).querySelectorAll(":checked")].map((box) => box.value);

async function open() {
  const library = await api.library();
  drawChoices("cast-cards", view.story.cards, library.cards);
  drawChoices("cast-books", view.story.lorebooks, library.lorebooks);
  $("cast-user").value = view.story.user;
  $("cast-keep").checked = true;
  $("cast-dialog").showModal();
}

async function apply() {
  const [undo, keep] = [wayBack(), $("cast-keep").checked];
  const cast = { cards: chosen("cast-cards"), lorebooks: chosen("cast-books"), user: $("cast-user").value };
  await openStory(await api.recast(view.story.id, { ...cast, keep_chat: keep }), keep);
  notify(keep ? "Changed the cast and lore." : "Started a new chat.", { undo });
}

async function loadExample() {
  const undo = wayBack();
  $("cast-dialog").close();
  await openStory(await api.example());
  notify("Loaded the example.", { undo });
}

onView(({ story }) => {
  const chip = (kind) => (name) => h("li", {}, h("span.quiet", {}, kind), " ", name);
  if (story)
    $("cast").replaceChildren(...story.cards.map(chip("card")), ...story.lorebooks.map(chip("lore")));
});
onClick("cast-open", () => inTurn(open));
onClick("cast-example", () => inTurn(loadExample));
$("cast-dialog").addEventListener("submit", () => inTurn(apply));
