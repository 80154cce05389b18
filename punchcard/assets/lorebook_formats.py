"""What each program's entries mean beyond the names of their fields."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from .lorebook_entry import imply_position
from .lorebook_model import ROLES

Raw = Mapping[str, Any]
Values = dict[str, Any]
Format = Callable[[Values, Raw], None]

_RISU_FOLDER = "\uf000"
_RISU_DECORATOR = re.compile(r"@@(depth|role|scan_depth|probability|activate_only_after) +(\w{1,9})\s*")
_RISU_NUMBERS = {"scan_depth": "scan_depth", "probability": "probability", "activate_only_after": "delay"}
_REGEX_SYNTAX = re.compile(r"[\\^$.*+?()[\]{}|/]")


def detect(book: Raw, *, in_card: bool) -> Format:
    if book.get("type") == "risu":
        return _risu
    if "lorebookVersion" in book:
        return _novelai(book)
    return _embedded if in_card else _by_entry


def is_world_info(raw: Raw) -> bool:
    return "uid" in raw or "keysecondary" in raw


def _by_entry(values: Values, raw: Raw) -> None:
    if is_world_info(raw):
        return
    if "insertorder" in raw or "alwaysActive" in raw:
        _risu(values, raw)
    elif "insertion_order" in raw:
        _card(values, raw)
    else:
        imply_position(values, raw)


def _embedded(values: Values, raw: Raw) -> None:
    if is_world_info(raw):
        return
    extensions = raw.get("extensions")
    # In a card, SillyTavern reads a position's code only from the extensions.
    if isinstance(raw.get("position"), int) and not (
        isinstance(extensions, dict) and extensions.get("position") is not None
    ):
        values["position"] = "after"
    _card(values, raw)


def _card(values: Values, raw: Raw) -> None:
    imply_position(values, raw).setdefault("position", "after")
    values.setdefault("selective", False)
    _switch_off_folder(values, raw)


def _switch_off_folder(values: Values, raw: Raw) -> None:
    """RisuAI saves its editor's folders as constant entries."""
    if raw.get("mode") == "folder" or any(key.startswith(_RISU_FOLDER) for key in values.get("keys", ())):
        values["enabled"] = False


def _risu(values: Values, raw: Raw) -> None:
    values.setdefault("selective", False)
    _switch_off_folder(values, raw)
    if raw.get("mode") == "constant":
        values["constant"] = True
    for line in values.get("content", "").split("\n"):
        if not line.startswith("@@"):
            break
        if found := _RISU_DECORATOR.fullmatch(line):
            _risu_decorator(values, *found.groups())


def _risu_decorator(values: Values, name: str, argument: str) -> None:
    if name == "role" and argument in ROLES:
        values["role"] = argument
    elif name == "depth" and argument.isdecimal():
        values.update(position="at_depth", depth=int(argument))
    elif name in _RISU_NUMBERS and argument.isdecimal():
        values[_RISU_NUMBERS[name]] = int(argument)


def _novelai(book: Raw) -> Format:
    categories = book.get("categories")
    switched_off = {
        str(category.get("id"))
        for category in (categories if isinstance(categories, list) else ())
        if isinstance(category, dict) and category.get("enabled") is False
    }

    def adjust(values: Values, raw: Raw) -> None:
        config = raw.get("contextConfig")
        priority = config.get("budgetPriority") if isinstance(config, dict) else None
        values.setdefault("order", priority if isinstance(priority, int | float) else 0)
        values["keys"] = tuple(map(_novelai_key, values.get("keys", ())))
        if str(raw.get("category", "")) in switched_off:
            values["enabled"] = False

    return adjust


def _novelai_key(key: str) -> str:
    """``a & b`` asks for both parts, anywhere in the text."""
    parts = [part.strip() for part in key.split(" & ")]
    if len(parts) < 2 or not all(parts) or any(part.startswith("/") for part in parts):
        return key
    escaped = (_REGEX_SYNTAX.sub(r"\\\g<0>", part) for part in parts)
    return "/^" + "".join(f"(?=.*{part})" for part in escaped) + "/is"
