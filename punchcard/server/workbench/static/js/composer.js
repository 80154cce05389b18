// Adds a message after the selected turn, which starts a branch if that turn has a later one.

import { api } from "./api.js";
import { $, fillSelect, onClick } from "./dom.js";
import { request } from "./draft.js";
import { inTurn } from "./tasks.js";
import { look, onView, rowAt, snapshot, view } from "./view.js";

const speaker = () => JSON.parse($("speaker").value);

function drawSpeakers(chosen = $("speaker").value) {
  const { cards, user } = view.story;
  const choices = [["user", user], ...cards.map((name) => ["assistant", name]), ["system", "Narrator"]];
  fillSelect(
    $("speaker"),
    choices.map((choice) => [JSON.stringify(choice), choice[1]]),
    chosen,
  );
  const [role, name] = speaker();
  $("message").placeholder =
    role === "assistant" ? `A reply from ${name}; its updates are run` : `A message from ${name}`;
}

async function add() {
  const text = $("message").value;
  if (!text) return;
  const [role, name] = speaker();
  const { story, at } = await snapshot();
  // A reply answers a prompt, so that sticky lore and variables advance as they do in play.
  const answered =
    role === "assistant" ? await api.preview(story.id, { draft: request(), at, actor: name }) : {};
  await api.checkout(story.id, at);
  const turn = await api.append(story.id, {
    role,
    text,
    speaker: name,
    prompt: answered.prompt?.receipt,
    expect_head: at,
  });
  if ($("message").value === text) $("message").value = "";
  look({ tip: turn.id, length: view.depth + 2, depth: view.depth + 1 });
  const replier = story.cards.includes(view.actor) ? view.actor : story.cards[0];
  drawSpeakers(JSON.stringify(role === "user" ? ["assistant", replier] : ["user", story.user]));
}

async function swipe() {
  const { story, at } = await snapshot();
  await api.checkout(story.id, at);
  const head = await api.swipe(story.id);
  let depth = view.depth;
  while ((await rowAt(depth)).id !== head.id) depth--;
  look({ depth });
  drawSpeakers(JSON.stringify(["assistant", (await rowAt(depth + 1)).speaker]));
  $("message").focus();
}

onView((changes) => changes.story && drawSpeakers());
onClick("swipe", () => inTurn(swipe));
$("speaker").addEventListener("change", () => drawSpeakers());
$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  inTurn(add);
});
$("message").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("composer").requestSubmit();
});
