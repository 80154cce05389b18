// The request that a provider gets, with the part that its cache still holds from the last one.

import { $, button, counted, h, number, onClick, redraw, replaceFocused } from "./dom.js";

// Of a long cached prefix, only the last blocks are drawn at once.
const CACHED_SHOWN = 14;

let request = "";
let hasBreak = false;
let followed;

/** A newly chosen preset's own layout shows in no other format. Says whether the format changed. */
export function followLayout(preset, hasLayout) {
  if (hasLayout === null || preset === followed) return false;
  followed = preset;
  if (hasLayout === ($("format").value === "preset")) return false;
  $("format").value = hasLayout ? "preset" : "openai";
  return true;
}

export function drawSent(panel) {
  const { blocks, error, cached_tokens: tokens, broken_by: label, reason } = panel;
  request = panel.request;
  $("sent-json").textContent = $("sent-json").parentElement.open ? request : "";
  $("sent-json").parentElement.hidden = Boolean(error);
  hasBreak = tokens !== null;
  const verdict = hasBreak
    ? [
        h("span.swatch.cached"),
        h("strong", {}, `About ${counted(tokens, "token")} stay cached`),
        " from the last request. ",
        label ? ["First to differ is ", h("strong", {}, label), `: ${reason}.`] : "This one only adds to it.",
        button("Show", () => $("sent").querySelector(".break")?.scrollIntoView({ block: "center" }), "plain"),
      ]
    : ["No request came before this one, so nothing is cached."];
  $("sent-verdict").replaceChildren(h(error ? "p.warnings" : "p", {}, error || verdict.flat()));
  const first = blocks.findIndex(({ fresh }) => fresh);
  const cards = (from, to) => blocks.slice(from, to).map((each, index) => card(each, from + index === first));
  const end = Math.max((first < 0 ? blocks.length : first) - CACHED_SHOWN, 0);
  const fold = button(`${number(end)} cached blocks before these`, () => replaceFocused(fold, cards(0, end)));
  redraw($("sent"), end > 1 ? [fold, ...cards(end)] : cards(0));
}

/** A block that is cached whole is one line until it is unfolded. */
function card({ role, cached, fresh, is_marked: isMarked }, isFirstFresh) {
  const heading = [h("strong", {}, role), isMarked && h("span.badge", {}, "cache_control")];
  const end = hasBreak && isFirstFresh && h("span.break", {}, "the cache ends here");
  const text = h("p", {}, cached && h("span.cached", {}, cached), end, fresh);
  if (fresh) return h("article.message", {}, h("div.row", {}, heading), text);
  return h(
    "details.message.whole-cached",
    {},
    h("summary", {}, heading, h("span.quiet", {}, cached.slice(0, 120))),
    text,
  );
}

$("sent-json").parentElement.addEventListener("toggle", () => ($("sent-json").textContent = request));
onClick("sent-copy", () => navigator.clipboard.writeText(request));
