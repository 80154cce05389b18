// A textarea over a coloured, numbered copy of its lines.

import { $, h, sharedEnds } from "./dom.js";

const JINJA = /(?<comment>\{#.*?(?:#\}|$))|(?<tag>\{%.*?(?:%\}|$))|(?<value>\{\{.*?(?:\}\}|$))/g;
const YAML = new RegExp(`(?<note>^\\s*#.*)|(?<key>^[\\s-]*"?[\\w$.-]+"?:(?=\\s|$))|${JINJA.source}`, "g");
const STRING = /("[^"]*"|'[^']*')/;
const LONGEST_COLOURED = 2000;

const source = $("source");
const sheet = $("lines");
let drawn = [];
let grammar = JINJA;

/** Leaves the caret and the undo history alone if the text is there already. */
export function showText(text, isYaml) {
  if (grammar !== (isYaml ? YAML : JINJA)) {
    grammar = isYaml ? YAML : JINJA;
    drawn = [];
    sheet.replaceChildren();
  }
  if (source.value !== text.replace(/\r\n?/g, "\n")) {
    source.value = text;
    source.setSelectionRange(0, 0);
  }
  draw();
}

export const onText = (listener) => source.addEventListener("input", () => listener(source.value));

/** Gives these lines, and no others, this class. */
export function markLines(name, numbers) {
  sheet.querySelectorAll(`.${name}`).forEach((line) => line.classList.remove(name));
  numbers.filter(Boolean).forEach((number) => lineAt(number)?.classList.add(name));
}

export function goToLine(number) {
  const start = drawn
    .slice(0, Math.min(number, drawn.length) - 1)
    .reduce((sum, line) => sum + line.length + 1, 0);
  source.setSelectionRange(start, start);
  source.focus({ preventScroll: true });
  markLines("visited", [number]);
  lineAt(number)?.scrollIntoView({ block: "center" });
}

const lineAt = (number) => sheet.children[Math.min(number, drawn.length) - 1];

function draw() {
  const lines = source.value.split("\n");
  const [start, end] = sharedEnds(drawn, lines);
  const fresh = document.createDocumentFragment();
  lines.slice(start, lines.length - end).forEach((line) => fresh.append(h("div.line", {}, coloured(line))));
  [...sheet.children].slice(start, drawn.length - end).forEach((line) => line.remove());
  sheet.insertBefore(fresh, sheet.children[start] ?? null);
  drawn = lines;
}

function coloured(line) {
  const parts = [];
  let done = 0;
  for (const match of line.length > LONGEST_COLOURED ? [] : line.matchAll(grammar)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    const pieces = kind === "tag" || kind === "value" ? match[0].split(STRING) : [match[0]];
    const inner = pieces.map((piece, index) => (index % 2 ? h("span.string", {}, piece) : piece));
    parts.push(line.slice(done, match.index), h(`span.${kind === "note" ? "comment" : kind}`, {}, inner));
    done = match.index + match[0].length;
  }
  return [...parts, line.slice(done)];
}

source.addEventListener("input", () => {
  markLines("visited", []);
  draw();
  // It scrolled to follow the caret before the sheet under it had grown.
  source.parentElement.parentElement.scrollTop += source.scrollTop;
  source.scrollTop = 0;
});

// Enter keeps the indentation. Tab is left to move the focus.
source.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || event.ctrlKey || event.metaKey) return;
  const before = source.value.slice(0, source.selectionStart);
  const [indent] = before.slice(before.lastIndexOf("\n") + 1).match(/^ */);
  // The only way to insert text that Ctrl+Z can take back.
  if (indent && document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
});
