// What each card uses and which of it runs, each script beside its output, and the turn as its card draws it.

import { api } from "./api.js";
import { $, counted, h, number, paged, redraw } from "./dom.js";

const SCRIPTS_SHOWN = 20;

let drawn = "";
let framed = {};

export function drawCards(panel, { story, at }) {
  if (framed.story !== story || framed.at !== at) {
    framed = { story, at };
    // A new frame each time: giving one another address would add to the browser's history.
    const frame = h("iframe", {
      sandbox: "",
      title: "This turn as displayed",
      src: api.display(story.id, at),
    });
    $("display").replaceChildren(frame);
  }
  const signature = JSON.stringify(panel);
  if (signature === drawn) return;
  drawn = signature;
  redraw($("cards"), panel.cards.map(card));
  const none = h("p.empty", {}, "No EJS or JavaScript took part in this prompt.");
  redraw($("scripts"), panel.scripts.length ? paged(panel.scripts, SCRIPTS_SHOWN, script) : [none]);
}

function card({ name, creator, notes, texts, greetings, entries, features, repairs }) {
  const facts = [
    creator && `by ${creator}`,
    counted(greetings, "greeting"),
    counted(entries, "lore entry", "lore entries"),
  ];
  const text = ({ name, tokens, is_read: isRead }) =>
    h(
      `li.${isRead ? "read" : ""}`,
      {},
      name,
      " ",
      h("span.quiet", {}, number(tokens), !isRead && ", not read"),
    );
  const line = (badge, label, words) => h("li", {}, h(`span.badge.${badge}`, {}, label), " ", words);
  const lines = [
    ...features.map(({ text, runs }) => (runs ? line("good", "runs", text) : line("warn", "limited", text))),
    ...repairs.map((words) => line("", "note", words)),
  ];
  return h(
    "article.card",
    {},
    h("p", {}, h("strong", {}, name), " ", h("span.quiet", {}, facts.filter(Boolean).join(" · "))),
    h("ul.chips", { "aria-label": `${name}'s texts, with their tokens` }, texts.map(text)),
    lines.length
      ? h(
          "ul.uses",
          {},
          paged(lines, 6, (each) => each),
        )
      : h("p.quiet", {}, "Only text and macros: all of it runs."),
    notes && h("details", {}, h("summary", {}, "Creator's notes"), h("p.text", {}, notes)),
  );
}

function script({ code, run: { source, printed, wrote, logged, error } }) {
  const column = (title, text) => h("div", {}, h("h4", {}, title), h("pre", { tabindex: 0 }, text));
  const effects = [
    ...Object.entries(wrote).map(([name, value]) => `Set ${name} to ${JSON.stringify(value)}`),
    ...logged.map((line) => `Logged: ${line}`),
  ];
  return h(
    "article.script",
    {},
    h(
      "p",
      {},
      h("strong", {}, source[0].toUpperCase(), source.slice(1)),
      " ",
      error && h("span.badge.bad", {}, "left out"),
    ),
    h(
      "div.columns",
      {},
      column("Source", code || "(in the editor)"),
      column(error ? "Error" : "Output", error || printed || "(nothing)"),
    ),
    h(
      "ul.quiet",
      {},
      effects.map((each) => h("li", {}, each)),
    ),
  );
}
