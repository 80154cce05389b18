// What is being tried out on top of the preset: another budget, and a converted preset's prompts on or off.

import { $, h, number, onClick } from "./dom.js";
import { change, draft, onDraft, without } from "./draft.js";

let switches = [];
let ownBudget = null;

/** Both are null while the preset cannot be read. */
export function showSettings(preview) {
  ownBudget = preview.budget ?? ownBudget;
  if (preview.switches && JSON.stringify(preview.switches) !== JSON.stringify(switches)) {
    switches = preview.switches;
    $("switch-list").replaceChildren(...switches.map(row));
  }
  draw();
}

function row({ key, name, on }) {
  const toggle = ({ target: { checked } }) =>
    change({ switch: checked === on ? without(draft.switch, [key]) : { ...draft.switch, [key]: checked } });
  return h("label", {}, h("input", { type: "checkbox", onchange: toggle }), name);
}

function draw() {
  if (document.activeElement !== $("budget")) $("budget").value = draft.budget ?? ownBudget ?? "";
  $("budget-reset").hidden = draft.budget === null;
  $("budget-reset").title = ownBudget ? `Back to the preset's ${number(ownBudget)}` : "";
  const settings = switches.map(({ key, on }) => draft.switch[key] ?? on);
  [...$("switch-list").children].forEach((label, index) => {
    label.firstChild.checked = settings[index];
    label.classList.toggle("changed", switches[index].key in draft.switch);
  });
  const changed = Object.keys(draft.switch).length;
  $("switches").hidden = !switches.length;
  $("switch-count").textContent =
    `${settings.filter(Boolean).length} of ${switches.length} on${changed ? `, ${changed} switched here` : ""}`;
}

$("budget").addEventListener("input", ({ target }) => {
  const budget = target.valueAsNumber;
  if (target.checkValidity()) change({ budget: budget && budget !== ownBudget ? budget : null });
});
$("budget").addEventListener("blur", draw);
onClick("budget-reset", () => {
  change({ budget: null });
  $("budget").focus();
});
onDraft(draw);
