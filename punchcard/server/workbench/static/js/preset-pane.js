// Chooses the preset and the file in the editor, and shows what is wrong with them.

import { api } from "./api.js";
import { $, download, enable, fillSelect, h, onClick, redraw } from "./dom.js";
import { change, draft, isPreset, onDraft, ownFiles, without } from "./draft.js";
import { goToLine, markLine, onText, showText } from "./editor.js";
import { notify } from "./notices.js";
import { inTurn } from "./tasks.js";

let presets = [];
// The files that the preset uses, as the server last read them, and those of them that are the library's.
let used = {};
const originals = {};
let fault = null;

const texts = () => ({ ...used, ...originals, ...ownFiles() });
const names = () => [...new Set([draft.preset, ...Object.keys(used), ...Object.keys(ownFiles())])];

export const usedTexts = () => names().map((name) => texts()[name] ?? "");

export function setPresets(files) {
  presets = files;
  if (!presets.includes(draft.preset) && !(draft.preset in ownFiles()))
    change({ preset: presets[0], file: null });
}

/** `sent` is the draft that this preview answers. */
export function showPreview(preview, sent) {
  if (sent.preset !== draft.preset) return;
  // A broken template hides those that it includes, which should stay on the list.
  used = preview.fault ? { ...used, ...preview.files } : preview.files;
  Object.assign(originals, without(preview.files, Object.keys(sent.files)));
  fault = preview.fault;
  if (!names().includes(draft.file)) change({ file: preview.template ?? draft.preset });
  drawFiles();
  drawFault();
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
  const every = new Set([...presets, ...Object.keys(draft.opened).filter(isPreset)]);
  fillSelect(
    $("preset"),
    [...every].map((name) => [name, name.replace(/\.\w+$/, "")]),
    draft.preset,
  );
  const label = (name) => name + (name in draft.edits ? " (edited)" : name in used ? "" : " (not used)");
  fillSelect(
    $("file"),
    names().map((name) => [name, label(name)]),
    draft.file,
  );
  $("revert").textContent = draft.file in draft.opened && !(draft.file in draft.edits) ? "Remove" : "Revert";
  enable($("revert"), draft.file in ownFiles());
  $("source").readOnly = !(draft.file in texts());
  showText(texts()[draft.file] ?? "", isPreset(draft.file ?? ""));
  markLine("faulty", fault?.file === draft.file ? fault.line : null);
  $("source").setAttribute("aria-invalid", fault?.file === draft.file);
}

function drawFault() {
  const key = JSON.stringify(fault);
  if ($("problem").dataset.key === key) return;
  $("problem").dataset.key = key;
  $("problem").classList.toggle("bad", fault !== null);
  const place = fault?.file ? (placeLink(fault.file, fault.line) ?? `${fault.file}: `) : "";
  redraw($("problem"), [place, fault?.message ?? "No errors"], $("source"));
}

function revert() {
  const { file, preset, opened, edits } = draft;
  const undo = () => change({ preset, file, opened, edits });
  if (file in edits) change({ edits: without(edits, [file]) });
  else
    change({ opened: without(opened, [file]), ...(file === preset && { preset: presets[0], file: null }) });
  notify(`${file in edits ? "Reverted" : "Removed"} ${file}.`, { undo });
}

async function save() {
  const own = Object.keys(ownFiles()).filter((name) => name in used || !isPreset(name));
  const files = Object.fromEntries([draft.preset, ...own].map((name) => [name, texts()[name]]));
  if (Object.keys(files).length === 1) download(draft.preset, files[draft.preset]);
  else download(draft.preset.replace(/\w+$/, "zip"), await api.archive({ preset: draft.preset, files }));
}

onText((text) => {
  const isAsItWas = text === (draft.opened[draft.file] ?? originals[draft.file]);
  change({ edits: isAsItWas ? without(draft.edits, [draft.file]) : { ...draft.edits, [draft.file]: text } });
});
onDraft((changes) => {
  if ("preset" in changes) used = {};
  drawFiles();
  if ("file" in changes) markLine("visited", null);
});
$("preset").addEventListener("change", (event) => change({ preset: event.target.value, file: null }));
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
  change({ file, ...(!(file in texts()) && { opened: { ...draft.opened, [file]: "" } }) });
  goToLine(1);
});
