// Why each lore entry is in the prompt or is not, a page at a time.

import { $, counted, enable, h, number, onClick, redraw } from "./dom.js";

let page = 0;
// The entries whose text the author has unfolded.
const unfolded = new Set();

export const loreQuery = () => ({ text: $("lore-query").value, show: $("lore-show").value, page });

export function onLoreQuery(listener) {
  const turnTo = (wanted) => {
    page = Math.max(wanted, 0);
    listener();
  };
  $("lore-query").addEventListener("input", () => turnTo(0));
  $("lore-show").addEventListener("change", () => turnTo(0));
  onClick("lore-previous", () => turnTo(page - 1), { repeats: true });
  onClick("lore-next", () => turnTo(page + 1), { repeats: true });
}

export function drawLore(lore, { lore: query }) {
  if (page === query.page) page = lore.page;
  const first = lore.page * lore.size;
  const last = first + lore.entries.length;
  const range =
    lore.matching > lore.size
      ? `; ${number(first + 1)}–${number(last)} of ${number(lore.matching)} shown`
      : "";
  $("lore-count").textContent =
    `${number(lore.in_prompt)} of ${counted(lore.total, "entry", "entries")} in the prompt${range}`;
  enable($("lore-previous"), first > 0);
  enable($("lore-next"), last < lore.matching);
  $("lore-previous").hidden = $("lore-next").hidden = lore.matching <= lore.size;
  const none = lore.total ? "No entry matches the filter." : "This story has no lore. Drop in a lorebook.";
  redraw($("lore"), lore.entries.length ? lore.entries.map(entry) : [h("li.none", {}, none)]);
}

function entry({ fate, keys, secondary_keys: secondary, text }) {
  const { name, uid, book, in_prompt: isIn, reason, tokens, section } = fate;
  const id = JSON.stringify([book, uid]);
  const chips = (words) => words.flatMap((key) => [h("code", {}, key), " "]);
  const body = h(
    "details.text",
    { open: unfolded.has(id) ? "" : undefined, ontoggle: () => unfolded[body.open ? "add" : "delete"](id) },
    h("summary", {}, h("span", {}, text.slice(0, 160))),
    h("pre", {}, text),
  );
  return h(
    "li",
    {},
    h(`span.badge.${isIn ? "good" : ""}`, {}, isIn ? "in" : "out"),
    h("span", {}, h("strong", {}, name || `Entry ${uid}`), " ", h("span.quiet", {}, book)),
    h("span.quiet", {}, tokens ? counted(tokens, "token") : ""),
    h("p", {}, reason[0].toUpperCase(), reason.slice(1), isIn && section && `; printed in “${section}”`, "."),
    keys.length > 0 && h("p.keywords", {}, chips(keys), secondary.length > 0 && "with ", chips(secondary)),
    text && body,
  );
}
