// Chooses the preset and the file in the editor, and shows what is wrong with them.

import { api } from "./api.js";
import { $, download, enable, fillSelect, h, onClick, redraw } from "./dom.js";
import { change, changeUndoably, draft, isPreset, onDraft, ownFiles, request, without } from "./draft.js";
import { goToLine, markLines, onText, showText } from "./editor.js";
import { notify } from "./notices.js";
import { inTurn } from "./tasks.js";

let presets = [];
// The files that the preset uses, as the server last read them, and those of them that are the library's.
let used = {};
const originals = {};
// Undefined until the server has read the draft.
let fault;
let findings = [];

const texts = () => ({ ...originals, ...ownFiles() });
const names = () => [...new Set([draft.preset, ...Object.keys(used), ...Object.keys(ownFiles())])];
const usual = () => (presets.includes("rpg.yaml") ? "rpg.yaml" : presets[0]);

export const usedTexts = () => names().map((name) => texts()[name] ?? "");

/** `files` are the library's presets. */
export function drawPresets(files) {
  presets = files;
  if (!presets.includes(draft.preset) && !(draft.preset in ownFiles())) change({ preset: usual() });
  drawFiles();
}

/** `sent` is the draft that this preview answers. */
export function showPreview(preview, sent) {
  if (sent.preset !== draft.preset) return;
  // A broken template hides those that it includes, which should stay on the list.
  used = preview.fault ? { ...used, ...preview.files } : preview.files;
  Object.assign(originals, without(preview.files, Object.keys(sent.files)));
  fault = preview.fault;
  if (!names().includes(draft.file))
    change({ file: preview.template in used ? preview.template : draft.preset });
  drawFiles();
  drawProblems();
}

export function showFindings(found) {
  findings = found.filter(({ severity }) => severity !== "note");
  drawFiles();
  drawProblems();
}

/** A link to a line of the preset; nothing if there is no such file. */
export function placeLink(file, line) {
  const open = () => {
    change({ file });
    goToLine(line || 1);
  };
  const label = line ? `${file}:${line}` : file;
  return names().includes(file) ? h("button.place", { type: "button", onclick: open }, label) : null;
}

function drawFiles() {
  const every = new Set([...presets, ...Object.keys(ownFiles()).filter(isPreset), draft.preset]);
  fillSelect(
    $("preset"),
    [...every].map((name) => [name, name.replace(/\.\w+$/, "")]),
    draft.preset,
  );
  const isUnused = (name) => fault === null && !(name in used);
  const label = (name) => name + (name in draft.edits ? " (edited)" : isUnused(name) ? " (not used)" : "");
  fillSelect(
    $("file"),
    names().map((name) => [name, label(name)]),
    draft.file,
  );
  $("revert").textContent = draft.file in draft.opened && !(draft.file in draft.edits) ? "Remove" : "Revert";
  enable($("revert"), draft.file in ownFiles());
  // A key pressed in an empty editor would take the place of the text that has not come yet.
  $("source").readOnly = !(draft.file in texts());
  showText(texts()[draft.file] ?? "", isPreset(draft.file ?? ""));
  const linesOf = (problems) => problems.filter((each) => each?.file === draft.file).map(({ line }) => line);
  markLines("faulty", linesOf([fault]));
  markLines("doubtful", linesOf(findings));
  $("source").setAttribute("aria-invalid", fault?.file === draft.file);
}

function drawProblems() {
  const key = JSON.stringify([fault, findings]);
  if ($("problem").dataset.key === key) return;
  $("problem").dataset.key = key;
  const row = (kind, { file, line, message, remedy }) =>
    h(`p.${kind}`, {}, file && (placeLink(file, line) ?? `${file}: `), message, remedy && `. ${remedy}`);
  const others = findings.filter(({ file, line }) => !(fault && file === fault.file && line === fault.line));
  const rows = [...(fault ? [row("bad", fault)] : []), ...others.map((each) => row("warn", each))];
  redraw($("problem"), rows.length ? rows : [h("p", {}, "No errors")], $("source"));
}

function revert() {
  const { file, preset, opened, edits } = draft;
  const isEdited = file in edits;
  const choices = !isEdited && file === preset ? { preset: usual() } : {};
  const undo = changeUndoably(choices, { [file]: isEdited ? { opened: opened[file] } : {} });
  notify(`${isEdited ? "Reverted" : "Removed"} ${file}.`, { action: ["Undo", undo] });
}

async function save() {
  const { preset, budget, switch: switches } = draft;
  const content = await api.archive(request());
  download(content.type === "application/zip" ? preset.replace(/\w+$/, "zip") : preset, content);
  if (budget || Object.keys(switches).length)
    notify(
      `The budget and switches that you are trying are in “${preset.replace(/\.\w+$/, "")} as shown.json”.`,
      { stays: true },
    );
}

onText((text) => {
  const opened = draft.opened[draft.file];
  const isAsItWas = text === (opened ?? originals[draft.file]);
  change({}, { [draft.file]: { opened, edit: isAsItWas ? undefined : text } });
});
onDraft((changes) => {
  if ("preset" in changes) [used, findings, fault] = [{}, [], undefined];
  drawFiles();
  if ("file" in changes) markLines("visited", []);
});
$("preset").addEventListener("change", (event) => change({ preset: event.target.value }));
$("file").addEventListener("change", (event) => {
  change({ file: event.target.value });
  document.querySelector(".editor").scrollTop = 0;
});
onClick("revert", revert);
onClick("download", () => inTurn(save));
onClick("file-new", () => $("file-dialog").showModal());
$("file-dialog").addEventListener("submit", (event) => {
  const file = $("file-name").value;
  event.preventDefault();
  $("file-dialog").close();
  change({ file }, file in texts() ? {} : { [file]: { opened: "" } });
  goToLine(1);
});
drawFiles();
