"""Checks the initial state, and the macros and state paths in an author's texts."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ..._access import narrowest_json, to_access
from ..._assets.card.model import Card
from ..._assets.lorebook.model import Lorebook
from ..._lang.macros import macro_names
from ..._lang.macros.expander import DEFINITIONS
from ..._state import Scope, initial_state, parse_path
from ..._state.nodes import Merged
from ..._state.tree import pointer
from ..._turn.creation import initvar_entries, story_dialect
from ...errors import LimitError, StateError, nearest
from ...limits import DEFAULT_LIMITS
from ..files import Keys
from .findings import Finding, Spot

_COLLECTION = re.compile(
    r"inventory|bag|party|gear|equipment|list|.*[^sui]s|背包|物品|道具|技能|.*列表", re.I
)
_PROSE = re.compile(
    r"[.,;:!?()。，；：！？（）、]|\d ?(?:-|to|~) ?\d|\b(?:what|where|how|who|when|current)\b", re.I
)


def read_state(
    cards: Sequence[Card], state: object = None, books: Sequence[Lorebook] = ()
) -> tuple[Merged, list[str]]:
    """As a story with these cards starts, and the warnings."""
    named = {card.name: card for card in cards} or {"Character": Card(name="Character")}
    entries, fields = initvar_entries(named, books), {name: card.fields() for name, card in named.items()}
    scope = Scope(
        fields,
        "",
        "User",
        {},
        lambda _: None,
        None,
        _check_access,
        narrowest_json,
        DEFAULT_LIMITS,
        story_dialect(cards, books),
    )
    tree, warnings = initial_state(entries, state, scope)
    return Merged(tree), warnings


def lists_read_as_pairs(state: Merged, warnings: list[str], spot: Spot) -> Iterator[Finding]:
    """Two strings are often a value and its description. Only those that look like a list are reported."""
    listed = " ".join(warnings)
    for keys, node in _described_texts(state, ()):
        first, second = node.value, node.meta["description"]
        if re.search(rf" {re.escape(pointer(keys))}[,: ]", listed) and _is_list(keys[-1], first, second):
            message = f"{'.'.join(keys)} is read as the value {first!r} with the description {second!r}"
            remedy = (
                'For a list, write {"$value": ["a", "b"]}. If it is right, set $meta: {pairs: true} above it.'
            )
            yield spot.found("list-as-pair", message, remedy, second)


def missing_path(states: Sequence[Merged], keys: Sequence[str], *, guarded: bool) -> tuple[str, str] | None:
    """A message and a remedy, unless some state has the path or may come to have it.

    A ``guarded`` path, which the template allows to be absent, is reported only if it is close to a real one.
    """
    misses = [_miss(state, keys) for state in states]
    found = [miss for miss in misses if miss is not None]
    if not found or len(found) < len(misses):
        return None
    depth = max(depth for depth, _ in found)
    known = list(dict.fromkeys(key for each, there in found if each == depth for key in there))
    near = nearest(keys[depth], known)
    if near is None and guarded:
        return None
    message = f"the initial state has no {'.'.join(keys[: depth + 1])}"
    if near is not None:
        return message, f"Did you mean {'.'.join(['state', *keys[:depth], near, *keys[depth + 1 :]])}?"
    there = f" It has {', '.join(known[:8])} there." if known else ""
    return message, f"Add it to the initial state, or allow for its absence.{there}"


def _miss(node: Merged, keys: Sequence[str]) -> tuple[int, Sequence[str]] | None:
    """The depth of the first key that is not there, and the keys that are."""
    for depth, key in enumerate(keys):
        if node.kind == "list" or node.value is None or (key in ("description", "0") and node.meta):
            return None
        if node.kind == "scalar":
            return None if key.isdigit() else (depth, ())
        child = node.child(key)
        if child is None:
            is_open = node.chain is not None or node.meta.get("extensible") or not node.keys()
            return None if is_open else (depth, node.keys())
        node = child
    return None


def _described_texts(node: Merged, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Merged]]:
    if isinstance(node.value, str) and "description" in node.meta:
        yield keys, node
    elif node.kind != "scalar":
        for key in node.keys():  # noqa: SIM118
            if (child := node.child(key)) is not None:
                yield from _described_texts(child, (*keys, str(key)))


def _is_list(key: str, first: str, second: str) -> bool:
    if _PROSE.search(second) or not first or key.casefold() in second.casefold():
        return False
    is_alike = len(second) <= 2 * len(first) + 2 and first[:1].isupper() == second[:1].isupper()
    return is_alike or (bool(_COLLECTION.fullmatch(key)) and len(second) <= 3 * len(first) + 10)


def _check_access(value: object) -> None:
    to_access(value)


_CHANGING = frozenset(
    {"time", "isotime", "datetimeformat", "idleduration", "idle_duration", "roll", "random"}
    | {"lastmessage", "lastmessageid", "lastusermessage", "lastcharmessage", "allchatrange"}
    | {"get_message_variable", "format_message_variable"}
)
_STATE_MACRO = re.compile(
    r"\{\{\s*(?:get|format)_message_variable::(?:stat_data\.)?([^{}]+)\}\}", re.IGNORECASE
)
_OUTLET = re.compile(r"\{\{\s*outlet[:\s]+([^{}]*)", re.IGNORECASE)
_COMMENT = re.compile(r"\{\{//.*?\}\}", re.DOTALL)
_AS_WRITTEN = "The model gets it as written. Remove it, unless that is meant."
_NAME_IN_MESSAGE = re.compile(r"(\{\{[\w-]+\}\}) is not a macro$")
_MOST_FOREIGN = 3


def strings(value: object, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from strings(item, (*keys, str(key)))


def check_text(
    text: str, spot: Spot, states: Sequence[Merged], extra: Collection[str] = ()
) -> Iterator[Finding]:
    try:
        macros = macro_names(text)
    except LimitError as error:
        yield spot.found("syntax", error.cause, "Nest them less deeply.")
        return
    comments = [found.span() for found in _COMMENT.finditer(text)] if "}}" in text else []
    unknown = {
        name: text[start : text.find(name, start) + len(name)]
        for name, start, known in reversed(macros)
        if not (known or name.lower() in extra or any(first <= start < last for first, last in comments))
    }
    for name, written in reversed(unknown.items()):
        yield spot.found("unknown-macro", f"{{{{{name}}}}} is not a macro", _remedy(name), written)
    for found in _STATE_MACRO.finditer(text):
        with suppress(StateError):
            keys = parse_path(found[1].strip())
            if keys != ["stat_data"] and (miss := missing_path(states, keys, guarded=False)):
                yield spot.found("unknown-state-path", miss[0], miss[1].replace("state.", "", 1), found[0])


def changing_macros(text: str, spot: Spot) -> Iterator[Finding]:
    """For a text that is known to stand ahead of the history."""
    with suppress(LimitError):
        for name, start, known in macro_names(text):
            if known and name in _CHANGING:
                message = f"{{{{{name}}}}} changes every turn, so the chat after it is never cached"
                remedy = "Move it to a text that comes after the history."
                if name == "random":
                    remedy += " {{pick}} keeps one choice for the whole story."
                yield spot.found("changing-prefix", message, remedy, text[start : start + 2 + len(name)])
                return


def outlets_in(text: str) -> set[str]:
    """An empty name stands for one that is computed."""
    return {found[1].strip() for found in _OUTLET.finditer(text)}


def merge_foreign_macros(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A file written for an add-on is full of its macros. One finding for them leaves typos in view."""
    by_file: dict[str, list[Finding]] = {}
    for each in findings:
        if each.remedy == _AS_WRITTEN:
            by_file.setdefault(each.file, []).append(each)
        else:
            yield each
    for found in by_file.values():
        if len(found) <= _MOST_FOREIGN:
            yield from found
            continue
        names = list(dict.fromkeys(name for each in found for name in _NAME_IN_MESSAGE.findall(each.message)))
        listed = ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if names[12:] else "")
        yield replace(found[0], message=f"{len(found):,} uses of what is not a macro: {listed}")


def _remedy(name: str) -> str:
    if name == "state":
        return "Only templates are Jinja. Here, read the state with {{getvar::path}}."
    if near := nearest(name, (each for each in DEFINITIONS if abs(len(each) - len(name)) < 3), cutoff=0.75):
        return f"Did you mean {{{{{near}}}}}?"
    return _AS_WRITTEN
