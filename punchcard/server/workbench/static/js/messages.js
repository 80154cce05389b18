// The prompt, message by message, with what the last edit changed marked.

import { $, counted, h, redraw, replaceFocused, sharedEnds } from "./dom.js";
import { placeLink } from "./preset-pane.js";
import { hueOf } from "./tokens.js";

const HISTORY_SHOWN = 12;
const UNFOLDED = 100;

let previous = [];
let drawn = "";

const key = ({ label, role, content }) => JSON.stringify([label, role, content]);

export function drawMessages({ messages, sections, warnings }, isEdit) {
  $("warnings").replaceChildren(...warnings.map((warning) => h("li", {}, warning)));
  const signature = JSON.stringify([messages, sections]);
  if (signature === drawn) return;
  const [old, now] = [new Set(previous.map(key)), new Set(messages.map(key))];
  const gone = previous.filter((message) => !now.has(key(message)));
  const draw = (message) => {
    const isChanged = isEdit && message.label !== "history" && !old.has(key(message));
    const before = isChanged ? (gone.find(({ label }) => label === message.label)?.content ?? "") : null;
    return card(
      message,
      sections.find(({ label }) => label === message.label),
      before,
    );
  };
  const elements = folded(messages, draw);
  redraw($("messages"), elements.length ? elements : [h("p.empty", {}, "The prompt is empty.")]);
  [previous, drawn] = [messages, signature];
  reveal($("messages").querySelector("mark"));
}

/** The older part of a long history waits behind a button. */
function folded(messages, draw) {
  const history = messages.filter(({ label }) => label === "history");
  const older = history.length > HISTORY_SHOWN + 4 ? history.slice(0, -HISTORY_SHOWN) : [];
  const start = messages.indexOf(older[0]);
  let end = start;
  while (older.length && end - start < older.length && messages[end].label === "history") end++;
  if (end - start < 2) return messages.map(draw);
  return [
    ...messages.slice(0, start).map(draw),
    fold(messages.slice(start, end), draw),
    ...messages.slice(end).map(draw),
  ];
}

function fold(messages, draw) {
  const unfold = () => {
    const rest = messages.slice(0, -UNFOLDED);
    replaceFocused(button, [
      ...(rest.length ? [fold(rest, draw)] : []),
      ...messages.slice(-UNFOLDED).map(draw),
    ]);
  };
  const button = h(
    "button",
    { type: "button", onclick: unfold },
    `${counted(messages.length, "earlier message")} of the history`,
  );
  return button;
}

function card({ label, role, name, content, tokens }, section, before) {
  return h(
    "article.message",
    { hue: hueOf(label), "data-label": label },
    h(
      "div.row",
      {},
      h("strong", {}, label),
      h("span.quiet", {}, name ? `${role}, ${name}` : role),
      h("span.end"),
      section && label !== "history" && placeLink(section.file, section.line),
      h("span.quiet", {}, counted(tokens, "token")),
    ),
    h("p", {}, before === null ? content : marked([...before], [...content])),
  );
}

function marked(before, after) {
  const [start, end] = sharedEnds(before, after);
  const text = (from, to) => after.slice(from, to).join("");
  return [text(0, start), h("mark", {}, text(start, after.length - end)), text(after.length - end)];
}

/** Scrolls only the panel: in one column, moving the page would take the editor out of sight. */
function reveal(mark) {
  const panel = $("panel-messages");
  if (!mark || panel.hidden) return;
  const offset = mark.getBoundingClientRect().top - panel.getBoundingClientRect().top;
  if (offset < 0 || offset > panel.clientHeight - 40) panel.scrollTop += offset - panel.clientHeight / 3;
}
