// Builds elements. A string is only ever added as a text node, so nothing in a story can become markup.

export const $ = (id) => document.getElementById(id);

/** `h("p.quiet", {title}, child, …)`. An attribute `onclick` is a listener, and `hue` picks a colour. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "hue") element.style.setProperty("--hue", value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;

/** Unlike `disabled`, this leaves the keyboard's focus where it is. */
export const enable = (button, isEnabled) => button.setAttribute("aria-disabled", !isEnabled);

/** The second click of a double click does nothing, unless the action `repeats`. */
export function onClick(id, action, { repeats = false } = {}) {
  $(id).addEventListener("click", ({ detail }) => {
    if ($(id).getAttribute("aria-disabled") !== "true" && (repeats || detail < 2)) action();
  });
}

export const button = (label, action, style = "") =>
  h(`button.${style}`, { type: "button", onclick: ({ detail }) => detail < 2 && action() }, label);

/** `choices` are pairs of a value and a label. An open list is not disturbed unless they changed. */
export function fillSelect(select, choices, value) {
  const present = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(present) !== JSON.stringify(choices)) {
    select.replaceChildren(...choices.map(([each, label]) => h("option", { value: each }, label)));
  }
  if (choices.some(([each]) => each === value)) select.value = value;
}

/** A list that grows by a page at each press of its last button. */
export function paged(items, size, draw) {
  const rest = items.slice(size);
  const more = h("button.plain", { type: "button" }, `Show more (${number(rest.length)} left)`);
  more.addEventListener("click", () => replaceFocused(more, paged(rest, size, draw)));
  return [...items.slice(0, size).map(draw), ...(rest.length ? [more] : [])];
}

export function replaceFocused(element, replacements) {
  const panel = element.closest(".panel") ?? element.closest(".notice, dialog").querySelector("button");
  element.replaceWith(...replacements);
  (replacements.find((each) => each.matches("button")) ?? panel).focus({ preventScroll: true });
}

/** Replaces the children. If one of them had the focus, its twin takes it, or else `fallback`. */
export function redraw(parent, children, fallback = parent.closest(".panel")) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...children);
  if (!focused) return;
  const twin = [...parent.querySelectorAll(focused.localName)].find(
    (each) => each.textContent === focused.textContent,
  );
  (twin ?? fallback).focus({ preventScroll: true });
}

export function download(name, content) {
  const url = URL.createObjectURL(new Blob([content]));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** The lengths of what two strings or arrays share at their start, and after that at their end. */
export function sharedEnds(first, second) {
  const most = Math.min(first.length, second.length);
  let start = 0;
  let end = 0;
  while (start < most && first[start] === second[start]) start++;
  while (end < most - start && first[first.length - 1 - end] === second[second.length - 1 - end]) end++;
  return [start, end];
}
