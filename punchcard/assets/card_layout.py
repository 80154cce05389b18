"""Sorts the keys of V1, V2, V3 and app-specific cards under their V3 names."""

import re
from dataclasses import dataclass, field
from typing import Any

from ..errors import AssetError

# Each V3 field with the names that other programs give it, best first. Case and separators are ignored.
_ALIASES = {
    "name": ("char_name", "ch_name", "character_name", "ai_name", "ai_display_name"),
    "nickname": (),
    "description": ("desc", "char_description", "ai_persona", "char_persona", "context"),
    "personality": ("char_personality", "char_persona"),
    "scenario": ("world_scenario",),
    "first_mes": ("first_message", "char_greeting", "greeting"),
    "mes_example": (
        *("example_dialogue", "example_dialogs", "example_message", "example_messages"),
        *("message_example", "sample_chat", "custom_dialogue"),
    ),
    "system_prompt": ("base_prompt",),
    "post_history_instructions": (),
    "alternate_greetings": (),
    "group_only_greetings": (),
    "creator_notes": ("creatorcomment",),
    "creator_notes_multilingual": (),
    "creator": (),
    "character_version": (),
    "tags": (),
    "source": (),
    "assets": (),
    "creation_date": ("create_date", "created_at"),
    "modification_date": ("modified_at", "updated_at"),
    "extensions": (),
    "character_book": ("lorebook",),
}
_PROSE = frozenset({"description", "personality", "scenario", "first_mes", "mes_example"})
_SHAPES: dict[str, Any] = {"character_book": dict | list, "name": str, **dict.fromkeys(_PROSE, str)}
_PRESET_KEYS = frozenset({"extends", "template", "templates", "budget", "options", "triage", "tests"})
_WRAPPERS = ("data", "character", "card")
_SPECS = ("", "chara_card_v1", "chara_card_v2", "chara_card_v3", "tavern_ai")
_SEPARATORS = re.compile(r"[\s_-]+")
_OTHER_KINDS = (
    ("a saved story", "import it", {"punchcard_save"}),
    ("a preset", "pass it as the preset", {"prompts", "prompt_order", "temperature"}),
    ("a lorebook", "pass it as a lorebook", {"entries", "lorebookVersion"}),
    ("a chat", "import it with a card", {"chat_metadata", "mes"}),
)


@dataclass
class Layout:
    known: dict[str, Any] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)  # where in the file each known field was
    unknown: dict[str, Any] = field(default_factory=dict)
    envelope: dict[str, Any] = field(default_factory=dict)


def sort_fields(root: object, file: str, warnings: list[str]) -> Layout:
    if isinstance(root, list) and len(root) == 1 and isinstance(root[0], dict) and _has_prose(root[0]):
        warnings.append("the card is wrapped in a list")
        root = root[0]
    if not isinstance(root, dict):
        found = "a list, as a lorebook or a chat does" if isinstance(root, list) else "no fields"
        raise AssetError(f"is not a character card: it holds {found}", file=file)
    wrapper = _find_wrapper(root, file)
    body = root[wrapper] if wrapper else root
    _refuse_other_kinds(root, body, file)
    _check_spec(root, warnings)
    layout = _sort(body, f"{wrapper}." if wrapper else "", warnings)
    if wrapper:
        _add_outer_copies(layout, {key: value for key, value in root.items() if key != wrapper}, warnings)
    _flatten_persona(layout, warnings)
    return layout


def _plain(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()


def _has_prose(fields: dict[str, Any]) -> bool:
    return any(_sort(fields, "", []).known.get(name) for name in _PROSE - {"description"})


def _find_wrapper(root: dict[str, Any], file: str) -> str:
    labelled = str(root.get("spec")).startswith(("chara_card", "lorebook"))
    if labelled and isinstance(root.get("data"), dict):
        return "data"
    if labelled and root.get("data") and "name" not in root:
        raise AssetError("must be an object that holds the card's fields", file=file, field="data")
    for key in _WRAPPERS if "name" not in root else ("data",):
        if isinstance(root.get(key), dict) and "name" in _sort(root[key], "", []).known:
            return key
    return ""


def _refuse_other_kinds(root: dict[str, Any], body: dict[str, Any], file: str) -> None:
    if str(root.get("spec")).startswith("chara_card") or _has_prose(body):
        return
    keys = set(body)
    if root.get("type") == "risu":
        keys.add("entries")
    if _is_own_preset(body):
        keys.add("prompts")
    if "description" in body:  # a character may well have a temperature
        keys.discard("temperature")
    for kind, remedy, marks in _OTHER_KINDS:
        if keys & marks:
            raise AssetError(f"is {kind}, not a character card: {remedy}", file=file)


def _is_own_preset(body: dict[str, Any]) -> bool:
    """Ours share ``name``, ``description`` and ``source`` with cards, and have no field of any other name."""
    if set(body) - {"name", "description", "source", "lore", "memory"} - _PRESET_KEYS:
        return False
    return bool(_PRESET_KEYS & set(body) or re.search(r"\{[{%]", str(body.get("source"))))


def _check_spec(root: dict[str, Any], warnings: list[str]) -> None:
    spec, version = root.get("spec") or "", str(root.get("spec_version"))
    if spec not in _SPECS:
        warnings.append(f"spec: {str(spec)[:40]!r} is not known, so the card was read as V3")
    elif re.fullmatch(r"[0-9]+(\.[0-9]+)?", version) and float(version) > 3:
        warnings.append(f"spec_version: {version} is newer than 3.0; its new fields are kept but not used")


def _sort(fields: dict[str, Any], prefix: str, warnings: list[str]) -> Layout:
    layout = Layout()
    spare = {key: value for key, value in fields.items() if key not in ("spec", "spec_version")}
    spellings = {_plain(key): key for key in spare if key not in _ALIASES}
    for name in _ALIASES:
        if (value := spare.pop(name, None)) is not None:
            layout.known[name], layout.places[name] = value, prefix + name
    for name, aliases in _ALIASES.items():
        for alias in (name, *aliases):
            key = spellings.get(_plain(alias), "")
            if key and _fills(layout, name, spare.get(key)):
                layout.known[name], layout.places[name] = spare.pop(key), prefix + key
                warnings.append(f"{prefix}{key}: was read as {name}")
    layout.unknown = spare
    return layout


def _fills(layout: Layout, name: str, value: object) -> bool:
    """Another spelling counts only where the field is empty, and is not a copy of some other field."""
    if layout.known.get(name) or not value or not isinstance(value, _SHAPES.get(name, object)):
        return False
    return name not in _PROSE or all(value != layout.known.get(other) for other in _PROSE)


def _add_outer_copies(layout: Layout, outer: dict[str, Any], warnings: list[str]) -> None:
    """V2 and V3 files repeat their V1 fields beside ``data``, for old readers."""
    copies = _sort(outer, "", [])
    for name, value in copies.known.items():
        inner, place = layout.known.get(name), copies.places[name]
        if inner is None or (name == "name" and not inner):
            layout.known[name], layout.places[name] = value, place
            if value and not name.endswith("_date"):
                warnings.append(f"{place}: was read from beside the card's data, which lacks it")
        elif value and value != inner and name in {"name", *_PROSE}:
            warnings.append(f"{place}: differs from {layout.places[name]}, which was used")
    layout.envelope = copies.unknown


def _flatten_persona(layout: Layout, warnings: list[str]) -> None:
    """Agnai keeps the character itself in ``persona.attributes``."""
    persona = layout.unknown.get("persona")
    attributes = persona.get("attributes") if isinstance(persona, dict) else None
    if not isinstance(attributes, dict) or layout.known.get("personality"):
        return
    lines = []
    for name, values in attributes.items():
        text = ", ".join(map(str, values)) if isinstance(values, list) else str(values)
        lines.append(text if name == "text" else f"{name}: {text}")
    layout.known["personality"], layout.places["personality"] = "\n".join(lines), "persona.attributes"
    warnings.append("persona.attributes: was read as personality")
