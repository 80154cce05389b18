// Where the tokens went: the bar, its legend and the table of sections.

import { $, counted, h, number, redraw } from "./dom.js";
import { placeLink } from "./preset-pane.js";

const HUES = 10;
const hues = new Map([["history", 0]]);

// "example 1" and "example 2" are one part of the bar.
const family = (label) => label.replace(/ \d+$/, "");

/** A section keeps its colour while others come and go. */
export function hueOf(label) {
  if (hues.size > 1000) hues.clear();
  if (!hues.has(family(label))) hues.set(family(label), 1 + ((hues.size + HUES - 2) % (HUES - 1)));
  return `var(--hue-${hues.get(family(label))})`;
}

const swatch = (label) => h("span.swatch", { hue: hueOf(label) });

export function drawTokens({ messages, sections, tokens, budget }) {
  $("tokens").textContent = number(tokens);
  $("share").textContent = `(${Math.round((100 * tokens) / budget)}%)`;
  const sums = new Map();
  for (const each of messages)
    sums.set(family(each.label), (sums.get(family(each.label)) ?? 0) + each.tokens);
  $("token-bar").replaceChildren(...[...sums].map(segment));
  $("legend").replaceChildren(
    ...[...sums].map(([label, sum]) =>
      h("li", {}, swatch(label), label, " ", h("span.quiet", {}, number(sum))),
    ),
  );
  redraw($("sections"), sections.map(sectionRow));
}

function segment([label, sum]) {
  const element = h("span", { hue: hueOf(label), title: `${label}: ${counted(sum, "token")}` });
  element.style.flexGrow = sum;
  return element;
}

function sectionRow({ label, role, tokens, kept, messages, dropped, reason, file, line }) {
  const cut = kept && dropped ? `, ${number(dropped)} left out` : "";
  const kind = h("span.quiet", {}, " ", role ?? counted(messages, "message") + cut);
  const fate = [!kept && h("span.badge.bad", {}, "dropped"), reason && h("p.quiet", {}, reason)];
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, swatch(label), label, kind, fate),
    h("td", {}, placeLink(file, line)),
    h("td.number", {}, kept ? number(tokens) : h("del.quiet", {}, number(tokens))),
  );
}
