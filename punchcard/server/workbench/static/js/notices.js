// Says what happened, in a corner of the page.

import { $, h, paged } from "./dom.js";

const MOST = 3;
const SECONDS = 8;

/** One with warnings, or of an error, stays until it is closed. Returns its element. */
export function notify(text, { warnings = [], undo, isError = false } = {}) {
  const button = (label, action) =>
    h("button.plain", { type: "button", onclick: () => (notice.remove(), action?.()) }, label);
  const notice = h(
    `div.notice.${isError ? "bad" : ""}`,
    { "data-text": text },
    h("div.row", {}, h("p.wide", {}, text), undo && button("Undo", undo), button("Close")),
    h(
      "ul.warnings",
      {},
      paged(warnings, 4, (warning) => h("li", {}, warning)),
    ),
  );
  const others = [...$("notices").children];
  others
    .filter((each, index) => each.dataset.text === text || index <= others.length - MOST)
    .forEach((each) => each.remove());
  $("notices").append(notice);
  if (!isError && !warnings.length) expire(notice);
  return notice;
}

export const report = (error) => notify(error.message, { isError: true });

function expire(notice) {
  setTimeout(
    () => (notice.matches(":hover, :focus-within") ? expire(notice) : notice.remove()),
    SECONDS * 1000,
  );
}

addEventListener("keydown", (event) => event.key === "Escape" && $("notices").replaceChildren());
