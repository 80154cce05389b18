// One change to the state, or one rejected command, as a row.

import { h } from "./dom.js";

const LONGEST_VALUE = 300;

const unescaped = (key) => key.replaceAll("~1", "/").replaceAll("~0", "~");
export const dotted = (path) =>
  path.startsWith("/") ? path.split("/").slice(1).map(unescaped).join(".") : path;

function shown(value) {
  const text = JSON.stringify(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

export function changeRow({ op, path, old, new: value, reason }) {
  const was = old !== null && h("del", {}, shown(old));
  const now = op === "remove" ? " removed" : [was && " → ", h("ins", {}, shown(value))];
  return h(
    "li",
    {},
    h("code", {}, dotted(path)),
    " ",
    was,
    now,
    reason && h("span.quiet", {}, ` · ${reason}`),
  );
}

export const rejectionRow = ({ text, code, message }) =>
  h(
    "li",
    {},
    h("span.badge.bad", {}, "rejected"),
    " ",
    h("code", {}, text),
    h("span.quiet", {}, ` ${message || code}`),
  );
