// Why each lore entry is in the prompt or is not, a page at a time.

import { $, counted, enable, h, number, onClick } from "./dom.js";

let page = 0;

export const loreQuery = () => ({ text: $("lore-query").value, show: $("lore-show").value, page });

export function onLoreQuery(listener) {
  const turnTo = (wanted) => {
    page = Math.max(wanted, 0);
    listener();
  };
  $("lore-query").addEventListener("input", () => turnTo(0));
  $("lore-show").addEventListener("change", () => turnTo(0));
  onClick("lore-previous", () => turnTo(page - 1));
  onClick("lore-next", () => turnTo(page + 1));
}

export function drawLore(lore, query) {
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
  $("lore").replaceChildren(...(lore.entries.length ? lore.entries.map(entry) : [h("li.none", {}, none)]));
}

function entry({ name, uid, book, in_prompt: isIn, reason, tokens, section }) {
  return h(
    "li",
    {},
    h(`span.badge.${isIn ? "good" : ""}`, {}, isIn ? "in" : "out"),
    h("span", {}, h("strong", {}, name || `Entry ${uid}`), " ", h("span.quiet", {}, book)),
    h("span.quiet", {}, tokens ? counted(tokens, "token") : ""),
    h("p", {}, reason[0].toUpperCase(), reason.slice(1), isIn && section && `; printed in “${section}”`, "."),
  );
}
