// Adds a message after the selected turn, or has the model write one. After an older turn, that starts a branch.

import { api, Refusal } from "./api.js";
import { $, fillSelect, onClick } from "./dom.js";
import { request } from "./draft.js";
import { notify, report } from "./notices.js";
import { recall, remember } from "./saved.js";
import { server, wrote } from "./server.js";
import { busy, inTurn } from "./tasks.js";
import { revealOutcome } from "./turn.js";
import { catchUp, look, onView, rowAt, show, snapshot, view } from "./view.js";

const BROKE_OFF = "The server broke off in the middle of the reply. Play again when it is back.";
const MOVED_ON = "The story has moved on, so nothing was added. Its new turns are shown now.";

// `unanswered` is a request that may have been stored. It is sent again as it was, and so stored once.
const unsent = recall("message", { text: "", unanswered: null }, "sessionStorage");
const VERBS = { normal: "Play", continue: "Continue", impersonate: "Impersonate" };
let playing = null;

const speaker = () => JSON.parse($("speaker").value);

function note(changes) {
  remember("message", Object.assign(unsent, changes), "sessionStorage");
}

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

async function showTurn(id, turn) {
  wrote(id);
  if (id !== view.story.id) return;
  show(await api.story(id, turn.id), turn.depth);
  const { cards, user } = view.story;
  const replier = cards.includes(view.actor) ? view.actor : cards[0];
  // With a model to reply, the author goes on as the player.
  drawSpeakers(
    JSON.stringify(turn.role === "user" && !server.model ? ["assistant", replier] : ["user", user]),
  );
  revealOutcome(turn);
}

async function add() {
  const text = $("message").value;
  if (!text) return;
  const [role, name] = speaker();
  const { story, at } = await snapshot();
  if (unsent.unanswered?.id !== story.id || unsent.unanswered.said.text !== text) {
    const said = { role, text, speaker: name, at, expect_head: story.head, draft: request() };
    note({ unanswered: { id: story.id, said, key: crypto.randomUUID() } });
  }
  const turn = await api.say(story.id, unsent.unanswered.said, unsent.unanswered.key).catch(async (error) => {
    if (error.status >= 400 && error.status < 500) note({ unanswered: null });
    if (error.status !== 409) throw error;
    await catchUp({ follows: true });
    throw new Refusal(MOVED_ON, 409);
  });
  if ($("message").value === text) $("message").value = "";
  note({ text: $("message").value, unanswered: null });
  await showTurn(story.id, turn);
}

/** Only looks: the old reply stays where it is, and the next message becomes its sibling. */
async function swipe() {
  let depth = view.depth;
  while (depth && (await rowAt(depth)).role !== "assistant") depth--;
  if (!depth) return notify("There is no reply to swipe at or before this turn.");
  const { speaker: name } = await rowAt(depth);
  look({ depth: depth - 1, ...(view.story.cards.includes(name) && { actor: name }) });
  drawSpeakers(JSON.stringify(["assistant", name]));
  $("message").focus();
}

function drawPlaying(controller) {
  playing = controller;
  $("play").textContent = playing ? "Stop" : VERBS[view.mode];
  for (const id of ["add", "swipe"]) $(id).setAttribute("aria-disabled", Boolean(playing));
}

async function play() {
  if (playing) return;
  if ($("message").value) await add();
  else if (await catchUp()) throw new Refusal(MOVED_ON, 409);
  // A card would answer from the player's prompt, which has the player's secrets.
  if (view.mode !== "impersonate" && view.actor === view.story.user) look({ actor: view.story.cards[0] });
  const { story, ...place } = await snapshot();
  drawPlaying(new AbortController());
  const writer = { normal: $("actor").selectedOptions[0].textContent, impersonate: story.user }[place.mode];
  $("live-speaker").textContent = writer ? `${writer} is writing…` : "The message goes on…";
  $("live-text").replaceChildren();
  $("live").hidden = false;
  // Outside the line of tasks, so that the page can be used meanwhile.
  busy(stream(story.id, { ...place, draft: request() }).finally(() => drawPlaying(null)));
}

async function stream(id, place) {
  try {
    for await (const [name, data] of await api.play(id, place, playing.signal)) {
      if (name === "error") throw new Refusal(data.detail, data.status);
      if (name === "turn") {
        $("live").hidden = true;
        return await inTurn(() => showTurn(id, data));
      }
      $("live-text").append(data.text);
      $("live-text").scrollTop = $("live-text").scrollHeight;
    }
    throw new Error(BROKE_OFF);
  } catch (error) {
    if (!playing.signal.aborted) report(error instanceof TypeError ? new Error(BROKE_OFF) : error);
    $("live-speaker").textContent = "Not finished, and not stored";
    $("live").hidden = !$("live-text").textContent;
  }
}

$("message").value = unsent.text;
onView((changes) => {
  if (changes.story) drawSpeakers();
  drawPlaying(playing);
  if (!playing && "depth" in changes) $("live").hidden = true;
});
onClick("swipe", () => inTurn(swipe));
onClick("play", () => (playing ? playing.abort() : inTurn(play)));
$("play").addEventListener("click", () => server.model || notify(`${$("play").title}.`));
$("speaker").addEventListener("change", () => drawSpeakers());
$("message").addEventListener("input", () => note({ text: $("message").value }));
$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!playing) inTurn(add);
});
$("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  if (event.shiftKey && server.model) inTurn(play);
  else $("composer").requestSubmit();
});
