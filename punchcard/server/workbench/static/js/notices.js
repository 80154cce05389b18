// Says what happened, in a corner of the page.

import { $, button, h, paged } from "./dom.js";

const MOST = 3;
const SECONDS = 8;

/**
 * An error stays until it is closed. One with warnings or an `action` (a label and a function) stays until
 * newer ones push it out. Returns its element.
 */
export function notify(text, { warnings = [], action, isError = false, stays = false } = {}) {
  const closing = (label, run) => button(label, () => (notice.remove(), run?.()), "plain");
  const notice = h(
    `div.notice.${isError ? "bad" : ""}`,
    { "data-text": action ? undefined : text },
    h("div.row", {}, h("p.wide", {}, text), action && closing(...action), closing("Close")),
    h(
      "ul.warnings",
      {},
      paged(warnings, 3, (warning) => h("li", {}, warning)),
    ),
  );
  const others = [...$("notices").children];
  const surplus = stays
    ? []
    : others.filter((each) => !each.matches(".bad")).slice(0, isError ? -MOST : 1 - MOST);
  [...surplus, ...others.filter((each) => each.dataset.text === text)].forEach((each) => each.remove());
  $("notices").append(notice);
  $("notices").scrollTop = $("notices").scrollHeight;
  if (!(isError || stays || action || warnings.length)) expire(notice);
  return notice;
}

export const report = (error) => notify(error.message, { isError: true });

function expire(notice) {
  setTimeout(
    () => (notice.matches(":hover, :focus-within") ? expire(notice) : notice.remove()),
    SECONDS * 1000,
  );
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) $("notices").replaceChildren();
});
