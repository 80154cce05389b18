"""Renders the draft at a turn, with what the open panel shows of it."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from fastapi import APIRouter

from ... import Preset, PresetDraft, Prompt, Section, Session
from ...authoring.explain import lore_over_budget
from ...errors import PunchcardError, StoreError
from ..calls import Reads, SessionId
from ..wire import Json
from .cards import cards_panel
from .drafts import View
from .lore import LoreQuery, lore_panel
from .memory import memory_panel
from .sent import Format, sent_panel

router = APIRouter()

# How a converted template says whether a prompt starts out on.
_IS_ON = re.compile(r'\.is_on\("(\w+)", (true|false)\)')


class Inspection(View):
    panel: Literal["lore", "sent", "memory", "cards"] | None = None
    lore: LoreQuery = LoreQuery()
    format: Format = "openai"


@dataclass
class ShownPrompt:
    messages: list[dict[str, object]]
    sections: list[Section]
    tokens: int
    budget: int
    warnings: list[str]
    panel: object


@dataclass
class Switch:
    """``on`` is as the preset has it."""

    key: str
    name: str
    on: bool


@dataclass
class Preview:
    """A half-typed template is no failed request: it has a ``fault`` in place of a ``prompt``."""

    files: dict[str, str] = field(default_factory=dict)
    template: str | None = None
    budget: int | None = None
    has_layout: bool | None = None
    switches: list[Switch] | None = None
    prompt: ShownPrompt | None = None
    fault: object = None


@router.post("/sessions/{session}/preview")
def preview_draft(caller: Reads, id: SessionId, body: Inspection) -> Json:
    session, preview = caller.runtime.session(id), Preview()
    with body.draft.open(caller.runtime) as folder:
        try:
            preset = folder.read()
            preview = Preview({}, preset.template, preset.budget, bool(preset.layout), _switches(preset))
            prompt = body.render(session, preset)
            preview.prompt = _shown(session, prompt, preset, folder, body, caller.runtime.runs_scripts)
        except StoreError:
            raise
        except PunchcardError as error:
            preview.fault = folder.locate(error)
        return Json(replace(preview, files=folder.files))


def _shown(
    session: Session,
    prompt: Prompt,
    preset: Preset,
    folder: PresetDraft,
    asked: Inspection,
    runs_scripts: bool,
) -> ShownPrompt:
    trace = prompt.trace
    lines = zip(prompt.messages, trace.labels, trace.message_tokens, strict=True)
    return ShownPrompt(
        messages=[
            {**message, "content": _text(message["content"]), "label": label, "tokens": tokens}
            for message, label, tokens in lines
        ],
        sections=[*(_placed(section, folder) for section in trace.sections), *lore_over_budget(prompt)],
        tokens=prompt.tokens,
        budget=trace.budget,
        warnings=[*preset.warnings, *trace.warnings],
        panel=_panel(session, prompt, preset, asked, runs_scripts),
    )


def _text(content: str | list[dict[str, str]] | None) -> str:
    parts = content if isinstance(content, list) else [{"text": content or ""}]
    return "\n".join(part.get("text", "[a picture]") for part in parts)


def _placed(section: Section, folder: PresetDraft) -> Section:
    file, line = folder.place(section.file, section.line)
    return replace(section, file=file, line=line or 0)


def _panel(session: Session, prompt: Prompt, preset: Preset, asked: Inspection, runs_scripts: bool) -> object:
    match asked.panel:
        case "lore":
            return lore_panel(session, prompt, asked.lore)
        case "sent":
            return sent_panel(session, prompt, preset, asked, asked.format)
        case "memory":
            return memory_panel(session, prompt)
        case "cards":
            return cards_panel(session, prompt, preset, runs_scripts)
    return None


def _switches(preset: Preset) -> list[Switch]:
    """Those of a converted Chat Completion preset. Any option may have been edited into anything."""
    names, wanted, off = (
        found if isinstance(found := preset.options.get(key), dict) else {}
        for key in ("prompt_names", "switch", "switched_off")
    )
    written = dict(_IS_ON.findall(preset.templates.get(preset.template or "", preset.source or "")))
    switches = []
    for key, given in names.items():
        known = [str(name).strip() for name in (*(given if isinstance(given, list) else ()), key)]
        settings = [written.get(key, key not in off), *(on for name, on in wanted.items() if name in known)]
        is_on = str(settings[-1]).lower() not in ("false", "off", "no", "0", "none", "")
        switches.append(Switch(key, known[0], is_on))
    return switches
