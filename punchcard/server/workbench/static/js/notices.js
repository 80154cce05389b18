// Says what happened, in a corner of the page. An error stays until it is closed.
// Other notices soon leave the corner, and those that can be undone or have warnings wait under Recent.

import { $, button, h, onClick, paged } from "./dom.js";

const MOST_SHOWN = 3;
const MOST_KEPT = 20;
const SECONDS = 8;

const notices = (selector) => [...$("notices").querySelectorAll(`.notice${selector}`)];

/** `action` is a label and a function. One that `stays` has no time limit. Returns its element. */
export function notify(text, { warnings = [], action, isError = false, stays = false } = {}) {
  const close = async (run) => {
    notice.remove();
    tidy();
    // The server did not answer, and this may be the only way to what an Undo holds.
    if ((await run?.())?.status === 0) notify(text, { warnings, action, isError, stays: true });
  };
  const closing = (label, run) => button(label, () => close(run), "plain");
  const notice = h(
    `div.notice.${isError ? "bad" : action || warnings.length ? "kept" : ""}`,
    { "data-text": action && !isError ? undefined : text },
    h("div.row", {}, h("p.wide", {}, text), action && closing(...action), closing("Close")),
    h(
      "ul.warnings",
      {},
      paged(warnings, 3, (warning) => h("li", {}, warning)),
    ),
  );
  notices("").forEach((each) => each.dataset.text === text && each.remove());
  $("notices").append(notice);
  notices(":not(.bad, .past)").slice(0, -MOST_SHOWN).forEach(retire);
  tidy();
  $("notices").scrollTop = $("notices").scrollHeight;
  if (!isError && !stays) expire(notice, warnings.length ? 3 * SECONDS : SECONDS);
  return notice;
}

export const report = (error) => notify(error.message, { isError: true });

function expire(notice, seconds) {
  setTimeout(
    () => (notice.matches(":hover, :focus-within") ? expire(notice, SECONDS) : retire(notice)),
    seconds * 1000,
  );
}

const retire = (notice) => (notice.matches(".kept") ? notice.classList.add("past") : notice.remove());

function tidy() {
  notices(".kept")
    .slice(0, -MOST_KEPT)
    .forEach((each) => each.remove());
  $("recent").hidden = !notices(".kept").length;
}

function showRecent(isShown) {
  $("recent").setAttribute("aria-expanded", isShown);
  $("notices").classList.toggle("all", isShown);
  $("notices").scrollTop = $("notices").scrollHeight;
  if (!isShown) notices(".kept").forEach(retire);
}

onClick("recent", () => showRecent(!$("notices").matches(".all")), { repeats: true });
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || document.querySelector("dialog[open]")) return;
  notices("").forEach(retire);
  showRecent(false);
});
