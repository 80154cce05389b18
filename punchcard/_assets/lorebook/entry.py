"""Reads one entry. Every format's name for a field is understood in every format."""

import json
import reprlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from ..._access import to_access
from ..._base.cache import SMALL, memoised
from ..._base.json import freeze
from ..._base.message import ROLES
from ..._base.misspelling import misspelt_access
from ...errors import AssetError, LimitError, PunchcardError
from ...limits import DEFAULT_LIMITS
from . import coerce
from .coerce import spelling
from .model import DEFAULTS, LOGICS, POSITIONS, Entry

_MAX_WARNINGS = 100

_POSITION_ALIASES = {
    "beforechar": "before",
    "afterchar": "after",
    "depth": "at_depth",
    "inchat": "at_depth",
    "antop": "note_top",
    "anbottom": "note_bottom",
    "emtop": "examples_top",
    "embottom": "examples_bottom",
}
_BY_DEFAULT: dict[type, Callable[[object], Any]] = {
    bool: coerce.flag,
    type(None): coerce.flag,
    int: coerce.count,
    str: coerce.text,
    tuple: coerce.texts,
}
_READERS: dict[str, Callable[[object], Any]] = {
    **{name: _BY_DEFAULT[type(value)] for name, value in DEFAULTS.items() if type(value) in _BY_DEFAULT},
    "uid": coerce.identifier,
    "content": coerce.prose,
    "scan_depth": coerce.count,
    "order": coerce.number,
    "probability": coerce.percent,
    "group_weight": coerce.number,
    "delay_until_recursion": coerce.level,
    "position": coerce.one_of(POSITIONS, _POSITION_ALIASES, other_codes="nowhere"),
    "role": coerce.one_of(ROLES, {"model": "assistant", "char": "assistant"}),
    "selective_logic": coerce.one_of(LOGICS, {}),
}
# Where a file has several names for one field, the earliest here wins.
_ALIASES = {
    "uid": ("uid", "id"),
    "name": ("name", "title", "displayname"),
    "content": ("content", "entry", "text"),
    "keys": ("key", "keys", "keywords"),
    "secondary_keys": ("keysecondary", "secondarykeys", "secondkey"),
    "order": ("order", "insertionorder", "insertorder", "weight"),
    "constant": ("constant", "alwaysactive", "forceactivation", "always"),
    "probability": ("probability", "activationpercent"),
    "condition": ("condition", "when"),
    "ignore_budget": ("mustkeep", "ignorebudget"),
    "outlet_name": ("outletname", "outlet"),
    "case_sensitive": ("casesensitive", "risucasesensitive"),
    "match_whole_words": ("matchwholewords", "wholewords"),
}
_FIELDS = {
    alias: (name, rank)
    for name in _READERS
    for rank, alias in enumerate(_ALIASES.get(name, (spelling(name),)))
}
_LOGIC_KEYS = {spelling(logic): logic for logic in LOGICS}
# Other programs use these words in `extensions` for things of their own.
_NOT_FROM_EXTENSIONS = frozenset(
    {"uid", "name", "comment", "content", "keys", "enabled", "order", "constant"}
)


class Repairs:
    """Collects a file's warnings, and makes its errors."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._warnings: list[str] = []
        self._left_out = 0

    def warn(self, field: str, cause: str) -> None:
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings.append(": ".join(part for part in (self.file, field, cause) if part))
        else:
            self._left_out += 1

    def error(self, field: str, cause: str) -> AssetError:
        return AssetError(cause, file=self.file, field=field)

    def read(self, reader: Callable[[object], Any], value: object, field: str) -> Any:
        """The value, or ``None`` if it is absent or unusable."""
        if value is None:
            return None
        try:
            return reader(value)
        except ValueError as wanted:
            if value != "":
                self.warn(field, f"{reprlib.repr(value)} is not {wanted}, so the default is used")
            return None

    def warnings(self) -> tuple[str, ...]:
        rest = [f"{self.file}: {self._left_out:,} more repairs were made"] if self._left_out else []
        return (*self._warnings, *rest)


def entry_values(raw: Mapping[str, Any], where: str, repairs: Repairs) -> dict[str, Any]:
    """The checked fields that ``raw`` gives, by the names of ``Entry``."""
    values: dict[str, Any] = {}
    rest = _take_fields(raw, values, where, repairs)
    unknown: dict[str, Any] = {}
    extensions: dict[str, Any] = {}
    for key, value in rest.items():
        word = spelling(key)
        if word in ("extensions", "extentions"):
            extensions = {**_extensions(value, values, f"{where}.{key}", repairs), **extensions}
        elif word == "access":
            extensions["access"] = value
        elif not _take_compound(word, value, values, f"{where}.{key}", repairs):
            unknown[key] = value
    if extensions.get("access") is None and (unknown or extensions):
        _take_misspelt_access(extensions, unknown, where, repairs)
    if extensions:
        _check_access(extensions.get("access"), f"{where}.extensions.access", repairs)
        values["extensions"] = freeze(extensions)
    if unknown:
        values["unknown"] = freeze(unknown)
    return values


def patched_entry(base: Entry | None, fields: Mapping[str, Any], name: str) -> tuple[Entry, tuple[str, ...]]:
    """The entry whose ``fields()`` a patch has changed or made, and the repairs that reading it took."""
    repairs, before = Repairs(""), base.fields() if base else {}
    changed = {key: value for key, value in fields.items() if key not in before or before[key] != value}
    kept = {key: value for key, value in fields.items() if key not in changed}
    # Read apart, so that a patch wins whichever of a field's names it uses.
    values = entry_values(kept, f"lore.{name}", repairs)
    values |= imply_position(entry_values(changed, f"lore.{name}", repairs), changed, new=base is None)
    # Beside an access that the entry has already, a misspelt one would pass for another program's field.
    if isinstance(given := changed.get("extensions"), dict) and "access" in given:
        added = (key for key in given if key != "access" and key not in before.get("extensions", ()))
        if key := misspelt_access(given, added):
            repairs.warn(f"lore.{name}.extensions.{key}", "is not a field: did you mean 'access'?")
    identity = {"uid": base.uid, "name": base.title} if base else {"uid": name, "name": name}
    return Entry.of(values | identity), repairs.warnings()


def imply_position(values: dict[str, Any], raw: Mapping[str, Any], *, new: bool = True) -> dict[str, Any]:
    """In an entry typed by hand, naming an outlet or a depth is enough to go there."""
    if "position" not in values:
        if values.get("outlet_name") and "outlet" in raw:
            values["position"] = "outlet"
        elif new and "depth" in values and "depth" in raw:
            values["position"] = "at_depth"
    return values


def warn_of_typos(unknown: Iterable[str], where: str, repairs: Repairs) -> None:
    for key in unknown:
        if meant := _nearest_field(spelling(key)):
            repairs.warn(f"{where}.{key}", f"is not a field, so it has no effect: did you mean {meant!r}?")


@memoised(SMALL, 256, 2)
def _nearest_field(word: str) -> str | None:
    near = get_close_matches(word, [*_FIELDS, "access"], n=1, cutoff=0.82)
    return _FIELDS.get(near[0], near)[0] if near else None


def _take_fields(
    raw: Mapping[str, Any],
    values: dict[str, Any],
    where: str,
    repairs: Repairs,
    skip: frozenset[str] = frozenset(),
) -> dict[str, Any]:
    """Move the plain fields into ``values``, and return the others."""
    rest, ranks = {}, dict[str, int]()
    for key, value in raw.items():
        name, rank = _FIELDS.get(spelling(key), ("", 0))
        if not name or name in skip or (name == "condition" and isinstance(value, dict | list)):
            rest[key] = value
        elif (checked := repairs.read(_READERS[name], value, f"{where}.{key}")) is None:
            if name in ("content", "keys") and value:
                raise repairs.error(
                    f"{where}.{key}", f"must be {'text' if name == 'content' else 'a list of texts'}"
                )
        elif (
            name not in ranks or values[name] in ("", ()) or (rank < ranks[name] and checked not in ("", ()))
        ):
            values[name], ranks[name] = checked, rank
    return rest


def _extensions(value: object, values: dict[str, Any], where: str, repairs: Repairs) -> dict[str, Any]:
    """SillyTavern keeps a card entry's true settings here, so they win."""
    if isinstance(value, str) and value.count("{") + value.count("[") <= DEFAULT_LIMITS.asset_depth:
        with suppress(ValueError):
            value = json.loads(value, parse_constant=lambda _: None)
    if not isinstance(value, dict):
        if value:
            repairs.warn(where, "is not an object, so it is left out")
        return {}
    rest = _take_fields(value, values, where, repairs, _NOT_FROM_EXTENSIONS)
    for key in [key for key in rest if spelling(key) == "characterfilter"]:
        _take_compound("characterfilter", rest.pop(key), values, f"{where}.{key}", repairs)
    return {"access" if spelling(key) == "access" else key: item for key, item in rest.items()}


def _take_compound(word: str, value: Any, values: dict[str, Any], where: str, repairs: Repairs) -> bool:
    """Read a key that is not simply one field under another name."""
    if word in ("disable", "disabled"):
        if (off := repairs.read(coerce.flag, value, where)) is not None:
            values["enabled"] = not off
    elif word in _LOGIC_KEYS:
        if keys := repairs.read(coerce.texts, value, where):
            if values.get("secondary_keys"):
                raise repairs.error(where, "an entry has one list of secondary keys, and this is a second")
            values.update(secondary_keys=keys, selective=True, selective_logic=_LOGIC_KEYS[word])
    elif word == "characterfilter" and isinstance(value, dict | None):
        parts = {spelling(key): item for key, item in (value or {}).items()}
        values["filter_names"] = repairs.read(coerce.texts, parts.get("names"), f"{where}.names") or ()
        values["filter_tags"] = repairs.read(coerce.texts, parts.get("tags"), f"{where}.tags") or ()
        values["filter_excludes"] = bool(repairs.read(coerce.flag, parts.get("isexclude"), where))
    else:
        return False
    return True


def _take_misspelt_access(
    extensions: dict[str, Any], unknown: dict[str, Any], where: str, repairs: Repairs
) -> None:
    """It may also be ``extensions`` that is misspelt."""
    for place, fields in ((f"{where}.extensions", extensions), (where, unknown)):
        if key := misspelt_access(fields, fields):
            extensions["access"] = fields.pop(key)
            repairs.warn(f"{place}.{key}", "is not a field, and is read as 'access'")
            return
    for key, inner in unknown.items():
        if isinstance(inner, dict) and (found := misspelt_access(inner, inner)):
            extensions["access"] = inner[found]
            repairs.warn(f"{where}.{key}.{found}", "is not a field, and is read as 'access'")
            return


def book_access(values: Mapping[str, Any], where: str, repairs: Repairs) -> Any:
    """An access on a whole book, under any spelling."""
    for fields in (values.get("extensions", {}), values.get("unknown", {})):
        if key := "access" if isinstance(fields.get("access"), Mapping) else misspelt_access(fields, fields):
            _check_access(fields[key], f"{where}.{key}".lstrip("."), repairs)
            repairs.warn(
                f"{where}.{key}".lstrip("."), "a book has no access, so each of its entries is given this one"
            )
            return fields[key]
    return None


def _check_access(access: Any, where: str, repairs: Repairs) -> None:
    """A rule that cannot be read is never repaired: that would publish a secret."""
    try:
        to_access(access)
    except LimitError:
        raise
    except PunchcardError as error:
        raise repairs.error(where, str(error)) from None
