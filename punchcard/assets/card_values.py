"""Gives each card field its V3 type, where there is only one way to do so."""

import json
import re
from collections.abc import Callable
from typing import Any

from ..errors import AssetError
from ..limits import Limits
from .card_layout import Layout
from .dates import parse_date
from .files import describe, parse_json

_ROLES = ("system", "user", "assistant")
_DEFAULT_DEPTH = 4
# No prompt uses these, so a wrong one is no reason to refuse the card.
_LABELS = frozenset(
    {
        "creator",
        "character_version",
        "creator_notes",
        "creator_notes_multilingual",
        "tags",
        "source",
        "assets",
    }
    | {"creation_date", "modification_date"}
)


class Repairer:
    def __init__(self, file: str, limits: Limits, warnings: list[str]) -> None:
        self._file, self._limits, self._warnings = file, limits, warnings

    def repair(self, layout: Layout) -> dict[str, Any]:
        readers: dict[str, Callable[[Any, str], Any]] = {
            **dict.fromkeys(("alternate_greetings", "group_only_greetings", "source"), self._texts),
            **dict.fromkeys(("creation_date", "modification_date"), self._date),
            "name": self._name,
            "tags": self._tags,
            "assets": self._assets,
            "creator_notes_multilingual": self._translations,
            "extensions": self._extensions,
            "character_book": self._book,
        }
        fields = {}
        for name, value in layout.known.items():
            if value in ("", [], {}):
                continue
            try:
                read: Callable[[Any, str], Any] = readers.get(name, self._text)
                fields[name] = read(value, layout.places[name])
            except AssetError as error:
                if name not in _LABELS:
                    raise
                self._warnings.append(f"{error.field}: {error.cause}, so {name} was left out")
        if not fields.get("name"):
            place = layout.places.get("name", "name")
            raise AssetError("is missing or empty, and every card needs one", file=self._file, field=place)
        self._gather_depth_prompt(fields, layout.unknown)
        return fields

    def _wrong(self, value: object, place: str, wanted: str) -> AssetError:
        return AssetError(f"must be {wanted}, not {describe(value)}", file=self._file, field=place)

    def _text(self, value: Any, place: str) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, int | float) and not isinstance(value, bool):
            self._warnings.append(f"{place}: the number {value} was read as text")
            return json.dumps(value)
        if isinstance(value, list) and all(isinstance(line, str) for line in value):
            self._warnings.append(f"{place}: the list was read as lines of text")
            return "\n".join(value)
        raise self._wrong(value, place, "text")

    def _name(self, value: Any, place: str) -> str:
        if isinstance(value, list):
            raise self._wrong(value, place, "text")
        text = self._text(value, place)
        if text != text.strip():
            self._warnings.append(f"{place}: the space around it was removed")
        return text.strip()

    def _texts(self, value: Any, place: str) -> list[str]:
        value = self._unquote(value, place)
        if isinstance(value, str):
            self._warnings.append(f"{place}: the text was read as a list of one")
            return [value]
        if isinstance(value, dict) and all(key.isdecimal() for key in value):
            self._warnings.append(f"{place}: the numbered object was read as a list")
            value = list(value.values())
        if not isinstance(value, list):
            raise self._wrong(value, place, "a list of texts")
        if None in value:
            self._warnings.append(f"{place}: null items were left out")
        return [self._text(item, f"{place}[{index}]") for index, item in enumerate(value) if item is not None]

    def _tags(self, value: Any, place: str) -> list[str]:
        value = self._unquote(value, place)
        if not isinstance(value, str):
            return self._texts(value, place)
        self._warnings.append(f"{place}: the text was split at its commas")
        return [tag.strip() for tag in re.split("[,，、]", value) if tag.strip()]

    def _date(self, value: Any, place: str) -> int:
        moment = parse_date(value)
        if moment is None:
            raise self._wrong(value, place, "a date")
        return int(moment.timestamp())

    def _assets(self, value: Any, place: str) -> list[Any]:
        if not isinstance(value, list) or not all(isinstance(asset, dict) for asset in value):
            raise self._wrong(value, place, "a list of objects")
        return value

    def _translations(self, value: Any, place: str) -> dict[str, str]:
        notes = self._object(value, place)
        return {code: self._text(text, f"{place}.{code}") for code, text in notes.items() if text is not None}

    def _book(self, value: Any, place: str) -> Any:
        value = self._unquote(value, place)
        if value and not isinstance(value, dict | list):
            raise self._wrong(value, place, "a lorebook")
        return value

    def _object(self, value: Any, place: str) -> dict[str, Any]:
        value = self._unquote(value, place) or {}
        if not isinstance(value, dict):
            raise self._wrong(value, place, "an object")
        return value

    def _unquote(self, value: Any, place: str) -> Any:
        """Web forms send a list or an object as a string of JSON."""
        if not isinstance(value, str) or not re.match(r'\s*(?:[\[{]\s*["\]}]|\[\s*\{|null$)', value):
            return value
        try:
            parsed = parse_json(value, self._file, self._limits, [])
        except AssetError:
            return value
        self._warnings.append(f"{place}: the text was read as the JSON that it holds")
        return parsed

    def _extensions(self, value: Any, place: str) -> dict[str, Any]:
        extensions = self._object(value, place)
        if extensions.get("depth_prompt"):
            extensions["depth_prompt"] = self._depth_prompt(
                extensions["depth_prompt"], f"{place}.depth_prompt"
            )
        return extensions

    def _gather_depth_prompt(self, fields: dict[str, Any], unknown: dict[str, Any]) -> None:
        """SillyTavern's own form spreads it over three flat fields."""
        if unknown.get("depth_prompt_prompt") and not fields.get("extensions", {}).get("depth_prompt"):
            parts = {part: unknown.pop(f"depth_prompt_{part}", None) for part in ("prompt", "depth", "role")}
            fields.setdefault("extensions", {})["depth_prompt"] = self._depth_prompt(parts, "depth_prompt")
            self._warnings.append("depth_prompt_prompt: was read as extensions.depth_prompt")

    def _depth_prompt(self, value: Any, place: str) -> dict[str, Any]:
        if isinstance(value, str):
            self._warnings.append(f"{place}: the text was read as its prompt")
            value = {"prompt": value}
        given = self._object(value, place)
        depth, role = read_depth(given.get("depth")), read_role(given.get("role"))
        for name, read, default in (("depth", depth, _DEFAULT_DEPTH), ("role", role, _ROLES[0])):
            if read is None and given.get(name) not in (None, ""):
                self._warnings.append(
                    f"{place}.{name}: {describe(given[name])} is not a {name}; {default} was used"
                )
        prompt = self._text(given.get("prompt") or "", f"{place}.prompt")
        depth = _DEFAULT_DEPTH if depth is None else depth
        return {**given, "prompt": prompt, "depth": depth, "role": role or _ROLES[0]}


def read_depth(value: object) -> int | None:
    """A count from 0 up, also when it is spelled ``"4"`` or ``4.0``."""
    match = re.fullmatch(r"\s*([0-9]{1,9})(?:\.0*)?\s*", str(value))
    return int(match[1]) if match else None


def read_role(value: object) -> str | None:
    """A role's name, from itself or from SillyTavern's number for it."""
    name = str(value).strip().lower()
    return name if name in _ROLES else dict(zip("012", _ROLES, strict=True)).get(name)
