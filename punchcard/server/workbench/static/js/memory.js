// What the prompt remembers and why, and the author's corrections to it.

import { api } from "./api.js";
import { $, button, counted, h, paged, redraw } from "./dom.js";
import { notify } from "./notices.js";
import { wrote } from "./server.js";
import { inTurn } from "./tasks.js";
import { catchUp, snapshot } from "./view.js";

const SHOWN = 30;
const UNPRINTED = "The template does not print facts, or that message did not fit.";

let drawn = "";

/** From the turn in `correction.at` on. */
async function correct(id, correction, done) {
  const undo = await api.correct(id, correction);
  wrote(id);
  if (done) notify(done, { action: ["Undo", () => inTurn(() => correct(id, undo))] });
  await catchUp({ redraws: true });
}

export function drawMemory(panel, { story, at }) {
  // Drawing the same again would throw away a correction that is being typed.
  const signature = JSON.stringify([panel, story.id, at]);
  if (signature === drawn) return;
  drawn = signature;
  const { sheet, summaries, recall, others, more } = panel;
  const act = (change, done) => inTurn(() => correct(story.id, { at, ...change }, done));
  const editable = (each) => entry(each, each.story === null && act);
  const onSheet = (each) => entry(each, each.story === null && act, !each.in_prompt && UNPRINTED);
  const list = (id, items, draw, none) =>
    redraw($(id), items.length ? paged(items, SHOWN, draw) : [h("li.none", {}, none)]);
  list(
    "sheet",
    sheet,
    onSheet,
    "Nothing yet. Pinned entries stand here, and what the history no longer reaches.",
  );
  list("summaries", summaries, summary, "None yet. They stand in for the history that the budget cuts off.");
  list(
    "recall",
    recall,
    hit,
    "Nothing was searched for: recall looks only beyond the history in the prompt.",
  );
  list(
    "entries",
    others ?? [],
    editable,
    others ? "None." : "They are listed at the turn that was played last.",
  );
  $("entries-more").textContent = more
    ? `The newest ${others.length} of ${others.length + more}`
    : "for recall, or for the sheet once the history is cut";
}

const fate = (isIn) => h(`span.badge.${isIn ? "good" : ""}`, {}, isIn ? "in" : "out");

const summary = ({ level, content, in_prompt: isIn }) =>
  h("li", {}, fate(isIn), h("span.text", {}, content), h("span.quiet", {}, level));

const hit = ({ content, kind, score, tokens, kept, reason }) =>
  h(
    "li",
    {},
    fate(kept),
    h("span.text", {}, content),
    h("span.quiet", {}, counted(tokens, "token")),
    h("p", {}, `${kind[0].toUpperCase()}${kind.slice(1)}, score ${score.toFixed(2)}: ${reason}.`),
  );

function entry({ id, content, pinned, in_prompt: isIn }, act, reason) {
  const text = h("span.text", {}, content);
  const actions = act
    ? [
        button(pinned ? "Unpin" : "Pin", () => act({ id, pinned: !pinned }), "plain"),
        button("Correct", () => edit(), "plain"),
        button("Forget", () => act({ id, forget: true }, "Forgot a memory."), "plain"),
      ]
    : ["From another story"];
  const row = h(
    "li",
    {},
    fate(isIn),
    text,
    pinned ? h("span.badge.warn", {}, "pinned") : h("span"),
    reason && h("p", {}, reason),
    h("p.actions", {}, actions),
  );
  function edit() {
    const field = h("textarea", { rows: 2, required: "", "aria-label": "Corrected memory" }, content);
    const close = () => (editor.replaceWith(row), actions[1].focus());
    const submit = (event) => {
      event.preventDefault();
      if (field.value === content) close();
      else act({ id, content: field.value }, "Corrected a memory.");
    };
    const buttons = h("div.row", {}, button("Cancel", close, "end"), h("button.primary", {}, "Save"));
    const editor = h("li.editing", {}, h("form", { onsubmit: submit }, field, buttons));
    row.replaceWith(editor);
    field.focus();
  }
  return row;
}

$("memory-form").addEventListener("submit", (event) => {
  event.preventDefault();
  inTurn(async () => {
    const { story, at } = await snapshot();
    const content = $("memory-text").value;
    if (!content.trim()) return;
    await correct(story.id, { at, content, pinned: true }, "Pinned a new memory.");
    if ($("memory-text").value === content) $("memory-text").value = "";
  });
});
