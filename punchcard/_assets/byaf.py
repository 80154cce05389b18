"""A Backyard archive (``.byaf``) as a V3 card: its one character, in its first scenario."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..errors import AssetError, counted

MANIFEST = "manifest.json"

_NAME = re.compile(r"#\{(user|character)\}(?=:)|(?<!\{)\{(user|character)\}(?!\})", re.IGNORECASE | re.ASCII)
_SPEAKER = re.compile(r"^[^\n:]{1,40}:", re.MULTILINE)
_OWN_TO_A_SCENARIO = ("narrative", "formattingInstructions", "exampleMessages")

Fields = Mapping[str, Any]


def read_byaf(read: Callable[[str], Fields | None], file: str, warnings: list[str]) -> dict[str, Any]:
    """``read`` gives a member's JSON, or None if the archive lacks it."""
    manifest = read(MANIFEST) or {}
    paths = _paths(manifest.get("characters"))
    if not paths:
        raise AssetError("names no character, so this is no Backyard archive", file=file, field=MANIFEST)
    if (character := read(paths[0])) is None:
        raise AssetError(
            f"is named in {MANIFEST}, but is not in the archive", file=file, field=paths[0][:200]
        )
    if str(manifest.get("schemaVersion", 1)) not in ("1", "1.0"):
        warnings.append(f"schemaVersion: {manifest['schemaVersion']!r:.20} is not known, and was read as 1")
    if paths[1:]:
        warnings.append(f"characters: only the first of {len(paths):,} was read")
    scenarios = []
    for path in dict.fromkeys(_paths(manifest.get("scenarios"))):
        if (scenario := read(path)) is None:
            warnings.append(f"{path[:200]}: is named in {MANIFEST}, but is not in the archive")
        else:
            scenarios.append(scenario)
    warnings += _left_out(scenarios)
    author = manifest.get("author")
    data = _card(character, scenarios, author if isinstance(author, Mapping) else {})
    return {"spec": "chara_card_v3", "spec_version": "3.0", "data": data}


def _card(character: Fields, scenarios: list[Fields], author: Fields) -> dict[str, Any]:
    first = scenarios[0] if scenarios else {}
    greetings = [text for scenario in scenarios for text in _texts(scenario.get("firstMessages"))]
    opening, *others = dict.fromkeys([*(_texts(first.get("firstMessages")) or [""]), *greetings])
    # An example that names no speaker is the character's own line.
    examples = (
        text if _SPEAKER.search(text) else f"{{{{char}}}}: {text}"
        for text in _texts(first.get("exampleMessages"))
    )
    entries = [
        {"keys": _macros(item.get("key")), "content": _macros(item.get("value")), "insertion_order": index}
        for index, item in enumerate(_objects(character.get("loreItems")))
    ]
    full_name = character.get("displayName")
    return {
        "name": character.get("name") or full_name,
        "description": _macros(character.get("persona")),
        "scenario": _macros(first.get("narrative")),
        "system_prompt": _macros(first.get("formattingInstructions")),
        "first_mes": opening,
        "alternate_greetings": others,
        "mes_example": "\n".join(f"<START>\n{text}" for text in examples),
        "character_book": {"entries": entries} if entries else None,
        "tags": ["nsfw"] if character.get("isNSFW") is True else [],
        "creator": author.get("name"),
        "source": [author["backyardURL"]] if author.get("backyardURL") else [],
        "creation_date": character.get("createdAt"),
        "modification_date": character.get("updatedAt"),
        "extensions": {"display_name": full_name} if full_name else {},
    }


def _left_out(scenarios: list[Fields]) -> Iterator[str]:
    if messages := sum(len(_objects(each.get("messages"))) for each in scenarios):
        yield f"scenarios: the chat, of {counted(messages, 'message')}, is not imported"
    if any(each.get(key) != scenarios[0].get(key) for each in scenarios for key in _OWN_TO_A_SCENARIO):
        yield "scenarios: the first was read whole, and of the others only the greetings"
    if any(each.get("grammar") for each in scenarios):
        yield "grammar: was dropped with the sampler settings; give it to your model's client"


def _macros(text: object) -> object:
    """Backyard writes the two names in single braces. What is not text is left for the card's reader."""
    if not isinstance(text, str):
        return text
    return _NAME.sub(
        lambda found: "{{user}}" if (found[1] or found[2]).lower() == "user" else "{{char}}", text
    )


def _paths(value: object) -> list[str]:
    return (
        list(dict.fromkeys(each for each in value if isinstance(each, str)))
        if isinstance(value, list)
        else []
    )


def _objects(value: object) -> list[Fields]:
    return [each for each in value if isinstance(each, Mapping)] if isinstance(value, list) else []


def _texts(messages: object) -> list[str]:
    return [str(_macros(each["text"])) for each in _objects(messages) if each.get("text")]
