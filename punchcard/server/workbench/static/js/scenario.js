// Saves the current view as a scenario, once the server has seen it pass.

import { api } from "./api.js";
import { $, download, enable, h, onClick } from "./dom.js";
import { draft, request } from "./draft.js";
import { notify } from "./notices.js";
import { inTurn } from "./tasks.js";
import { snapshot, view } from "./view.js";

const differs = (labels) =>
  `Its prompt is not quite the one on screen, in: ${labels.join(", ")}. A scenario has its own clock, dice and memory.`;

const lines = (id) =>
  $(id)
    .value.split("\n")
    .filter((line) => line.trim());
const fail = (messages) =>
  $("scenario-result").replaceChildren(...messages.map((message) => h("li", {}, message)));

function open() {
  const selection = getSelection();
  $("scenario-name").value = `${$("actor").selectedOptions[0].textContent} at turn ${view.depth}`;
  $("scenario-contains").value = $("messages").contains(selection.anchorNode)
    ? selection.toString().trim()
    : "";
  $("scenario-lacks").value = "";
  fail([]);
  $("scenario-dialog").showModal();
  $("scenario-name").select();
}

async function save() {
  const { story, ...place } = await snapshot();
  const name = $("scenario-name").value;
  const same = [...$("scenario-dialog").querySelectorAll("[name=same]:checked")].map((box) => box.value);
  const wish = { name, same, contains: lines("scenario-contains"), not_contains: lines("scenario-lacks") };
  const saved = await api.scenario(story.id, { ...place, ...wish, draft: request() });
  if (saved.failures.length) return fail(saved.failures);
  const slug =
    name
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join("-")
      .slice(0, 40) ?? "scenario";
  const file = draft.preset.replace(/\w+$/, `${slug}.tests.yaml`);
  download(file, saved.yaml);
  $("scenario-dialog").close();
  notify(`It passes. Put ${file} beside ${draft.preset}, and run punchcard test.`, {
    warnings: saved.differing.length ? [differs(saved.differing)] : [],
    stays: true,
  });
}

onClick("scenario-open", open);
$("scenario-dialog").addEventListener("submit", (event) => {
  event.preventDefault();
  if ($("scenario-save").getAttribute("aria-disabled") === "true") return;
  enable($("scenario-save"), false);
  inTurn(() =>
    save()
      .catch((error) => fail([error.message]))
      .finally(() => enable($("scenario-save"), true)),
  );
});
