"""Reads a lorebook in any known format."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..._access import narrowest_json
from ..._base.json import freeze
from ...limits import Limits
from ..containers import card_document
from ..kinds import what_else
from . import coerce
from .coerce import spelling
from .decorators import escape_key, read_decorators
from .entry import Repairs, book_access, entry_values, imply_position, warn_of_typos
from .model import Entry, Lorebook

Raw = Mapping[str, Any]
Values = dict[str, Any]
Format = Callable[[Values, Raw], None]

_RISU_FOLDER = "\uf000"

_TITLES = {"name": ("name", coerce.text), "description": ("description", coerce.text)}
_SETTINGS = {
    "scandepth": ("scan_depth", coerce.count),
    "tokenbudget": ("token_budget", coerce.count),
    "recursivescanning": ("recursive_scanning", coerce.flag),
}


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


def _has_decorators(adjust: Format, raw: Raw) -> bool:
    """In a World Info file SillyTavern only cuts them off, and its authors never saw them act."""
    if adjust is _by_entry:
        return not is_world_info(raw) and any(
            key in raw for key in ("insertorder", "alwaysActive", "insertion_order")
        )
    return adjust in (_risu, _embedded)


def _decorate(values: Values, raw: Raw, warn: Callable[[str], None]) -> None:
    """As with every field, the settings that SillyTavern saved in ``extensions`` win."""
    extensions = raw.get("extensions")
    if not (isinstance(extensions, dict) and extensions.get("position") is not None):
        read_decorators(values, warn)
        return
    decorated = dict(values)
    read_decorators(decorated, warn)
    if any(value != values.get(name) for name, value in decorated.items() if name != "content"):
        warn("its decorators have no effect, as SillyTavern's settings in its extensions win")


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
    escaped = map(escape_key, parts)
    return "/^" + "".join(f"(?=.*{part})" for part in escaped) + "/is"


def read_lorebook(source: Path | bytes | Mapping[str, Any] | list[Any], limits: Limits) -> Lorebook:
    """A card gives its book. A book with no name of its own takes its file's."""
    document = card_document({"entries": source} if isinstance(source, list) else source, limits)
    repairs = Repairs(document.file)
    data, prefix = _unwrap(document.data)
    if not (isinstance(data, dict) and "entries" in data) and (cause := what_else(data, "a lorebook")):
        raise repairs.error("", cause)
    values = _book_values(data, prefix, repairs, limits)
    if not values.get("name") and isinstance(source, Path):
        values["name"] = source.stem
    return Lorebook.model_construct(**values, warnings=(*document.warnings, *repairs.warnings()))


def read_embedded_book(data: object, *, file: str, limits: Limits) -> Lorebook:
    """Read a card's ``character_book``, which is plain JSON already."""
    repairs = Repairs(file)
    if isinstance(data, dict) and not any(spelling(key) == "entries" for key in data):
        data = {**data, "entries": []}
    values = _book_values(data, "character_book.", repairs, limits)
    return Lorebook.model_construct(**values, warnings=repairs.warnings())


def _unwrap(data: object) -> tuple[object, str]:
    """Find the book inside a V3 lorebook file or a card's JSON, and say where it was."""
    prefix = ""
    for wrapper in ("data", "character_book"):
        if isinstance(data, dict) and "entries" not in data and isinstance(data.get(wrapper), dict):
            data, prefix = data[wrapper], f"{prefix}{wrapper}."
    return data, prefix


def _book_values(data: object, prefix: str, repairs: Repairs, limits: Limits) -> dict[str, Any]:
    book = dict(data) if isinstance(data, dict) else {"entries": data} if isinstance(data, list) else {}
    key = next(
        (key for key in book if spelling(key) == "entries"), "data" if book.get("type") == "risu" else ""
    )
    if not key or key not in book:
        raise repairs.error(prefix.rstrip("."), "this is not a lorebook: it has no 'entries'")
    rows = book.pop(key)
    if not isinstance(rows, dict | list | None):
        raise repairs.error(prefix + key, "must be a list or an object of entries")
    rows = rows or []
    limits.check("lore_entries", len(rows), f"{repairs.file or 'a lorebook'}: the number of entries")
    adjust = detect(book, in_card=bool(prefix))
    entries = _entries(rows, adjust, prefix + key, repairs)
    # SillyTavern ignores a World Info file's own scan settings, so its authors never saw them act.
    world_info = (
        isinstance(rows, dict)
        and not prefix
        and any(label.isdecimal() and isinstance(raw, dict) for label, raw in rows.items())
    )
    header = _header(book, _TITLES if world_info else _TITLES | _SETTINGS, prefix, repairs)
    if access := book_access(header, prefix.rstrip("."), repairs):
        entries = tuple([_restricted(entry, access) for entry in entries])
    return {"entries": entries, **header}


def _restricted(entry: Entry, access: object) -> Entry:
    narrowed = narrowest_json([access, entry.extensions.get("access")])
    return Entry.of({**vars(entry), "extensions": freeze({**entry.extensions, "access": narrowed})})


def _header(
    book: Mapping[str, Any], known: Mapping[str, Any], prefix: str, repairs: Repairs
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    unknown = {}
    for key, value in book.items():
        if spelling(key) in known:
            name, reader = known[spelling(key)]
            checked = repairs.read(reader, value, prefix + key)
            # Editors write 0 for a depth or a budget that was never set.
            if checked or checked is False:
                values[name] = checked
        elif key == "extensions":
            values["extensions"] = freeze(value if isinstance(value, dict) else {})
        elif key != "originalData":  # A stale copy of the whole book, which may hold deleted secrets.
            unknown[key] = value
    return {**values, "unknown": freeze(unknown)}


def _entries(
    rows: dict[str, Any] | list[Any], adjust: Format, field: str, repairs: Repairs
) -> tuple[Entry, ...]:
    found: list[tuple[str, dict[str, Any]]] = []
    labelled: Iterable[tuple[Any, Any]] = rows.items() if isinstance(rows, dict) else enumerate(rows)
    for index, (label, raw) in enumerate(labelled):
        where, label = f"{field}[{label}]", coerce.identifier(label)
        if raw is None:
            repairs.warn(where, "is empty, so it is left out")
            continue
        if isinstance(rows, dict) and isinstance(raw, str):
            label, raw = str(label), {"content": raw}
        if not isinstance(raw, dict):
            raise repairs.error(where, "an entry must be an object, with 'keys' and 'content'")
        if isinstance(rows, dict) and isinstance(label, int) and "uid" not in raw:
            raw = {**raw, "uid": label}
        values = entry_values(raw, where, repairs)
        if isinstance(label, str) and not is_world_info(raw):
            values = {"name": label, "keys": (label,), **values}
            warn_of_typos(values.get("unknown", ()), where, repairs)
        adjust(values, raw)
        if values.get("content", "").startswith("@@") and _has_decorators(adjust, raw):
            _decorate(values, raw, partial(repairs.warn, f"{where}.content"))
        if values.get("uid", "") == "":
            values["uid"] = label if isinstance(label, int) else index
        found.append((where, values))
    _make_ids_unique(found, repairs)
    return tuple([Entry.of(values) for _, values in found])


def _make_ids_unique(found: list[tuple[str, dict[str, Any]]], repairs: Repairs) -> None:
    spare = max((values["uid"] for _, values in found if isinstance(values["uid"], int)), default=-1)
    taken = set()
    for where, values in found:
        if values["uid"] in taken:
            spare += 1
            repairs.warn(where, f"the id {values['uid']!r} is taken, so this entry is now {spare}")
            values["uid"] = spare
        taken.add(values["uid"])
