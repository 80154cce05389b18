"""The initial state: ``[InitVar]`` entries, then ``state=``, then a greeting's ``<initvar>``."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from textwrap import dedent
from typing import Any, NamedTuple

from .._base.message import replace_names
from .._base.misspelling import is_near, is_secret_access
from .._base.yaml import YamlError, load_yaml
from .._lang.reply.literals import read_json5, without_fence
from .._lang.reply.patch_block import repair_object
from ..errors import PunchcardError, StateError
from .builder import (
    LEVELS_PER_LEVEL,
    Builder,
    WriteOrigin,
    invalid,
    json_copy,
    map_strings,
    misspelt_fields,
    restricted,
)
from .changes import WriteSet
from .moves import following
from .nodes import Merged, size_of
from .tree import META, Dialect, Scope, is_object, merge, pointer

_OPENING = re.compile(r"^[ \t]*<initvar\s*>", re.IGNORECASE | re.MULTILINE)
_CLOSING = re.compile(r"</initvar\s*>", re.IGNORECASE)
_FENCED = re.compile(r"^```\w*[ \t\r]*\n", re.MULTILINE)
# Plain words in both syntaxes. They stand for the names while the text is parsed.
_CHAR, _USER = "xCharName7c1e9bx", "xUserName7c1e9bx"
_STAND_IN = re.compile(f"{_CHAR}|{_USER}")
_MOST_LISTED = 50


class InitVar(NamedTuple):
    """An ``[InitVar]`` entry. An attached book's speaks of the first card."""

    card: str
    title: str
    content: str
    dialect: Dialect
    access: Any = None


def is_initvar(title: str) -> bool:
    return "[initvar]" in title.lower()


def initial_state(
    entries: Sequence[InitVar], state: object | None, scope: Scope
) -> tuple[dict[str, Any], list[str]]:
    """The tree, and warnings."""
    tree: dict[str, Any] = {}
    pairs: list[str] = []
    warnings: list[str] = []
    sources: list[tuple[Any, Any]] = []
    where = "state"
    try:
        for card, title, content, dialect, access in entries:
            where, own, repairs = f"lore entry {title!r:.80}", replace(scope, dialect=dialect), list[str]()
            sources.append((_built(tree, _declared_by(card, content, own, repairs), own, pairs), access))
            tree = merge(tree, sources[-1][0])
            if access:
                repairs.append("not everyone may know it, so the nodes that it declares have its access")
            warnings += [f"{where}: {repair}" for repair in repairs[:_MOST_LISTED]]
        where = "state"
        if state is not None:
            sources.append((_built(tree, state, scope, pairs), None))
            tree = merge(tree, sources[-1][0])
        if any(access for _, access in sources):
            tree = _guarded(tree, sources, scope)
        size_of(Merged(tree), scope.limits)
        tree = _with_stray_access(tree, [], scope, warnings)
    except StateError as error:
        raise error._restated(error.path, cause=f"{where}: {error.cause}", code="invalid_state") from None
    return tree, warnings + _warnings(tree, list(dict.fromkeys(pairs)))


def _guarded(tree: dict[str, Any], sources: list[tuple[Any, Any]], scope: Scope) -> dict[str, Any]:
    """Each source is a tree and its access. An object that several fill is guarded member by member."""
    guarded = dict(tree)
    for key in tree.keys() - {META}:
        own = [(node[key], access) for node, access in sources if is_object(node) and key in node]
        accesses = [access for _, access in own if access]
        if accesses and is_object(tree[key]) and any(access != own[0][1] for _, access in own):
            guarded[key] = _guarded(tree[key], own, scope)
        else:
            guarded[key] = restricted(tree[key], accesses, scope)
    return guarded


def _with_stray_access(node: Any, keys: list[str], scope: Scope, warnings: list[str]) -> Any:
    """An access that stands beside an object's members, or in a misspelt ``$meta``, was meant for it."""
    if isinstance(node, list):
        return [_with_stray_access(item, [*keys, str(at)], scope, warnings) for at, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    members, strays = dict(node), []
    for key, child in node.items():
        if key == META or not isinstance(child, dict | list):
            continue
        is_meta = isinstance(child, dict) and "access" in child and is_near(key, META)
        access = node[key]["access"] if is_meta else child
        if is_secret_access(access) and (is_meta or is_near(key, "access")):
            with suppress(PunchcardError):
                scope.check_access(access)
                strays.append(access)
                warnings.append(
                    f"{pointer([*keys, key])} is data, but is also read as its parent's $meta.access"
                )
        else:
            members[key] = _with_stray_access(child, [*keys, key], scope, warnings)
    return restricted(members, strays, scope)


def merge_initvar(writes: WriteSet, text: str, scope: Scope, *, replacing: bool) -> None:
    """A greeting's block is the author's initial state, so no rule applies and no change is listed.

    ``replacing`` puts it in the place of the card's own, and keeps only the keys that came from elsewhere.
    """
    old = writes.tree.document
    try:
        source = _parse(text, scope, [])
        replaced = [_parse(each, scope, []) for each in scope.initvar(scope.char)] if replacing else []
    except StateError as error:
        raise StateError(f"<initvar>: {error.cause}", code="parse_error") from None
    given = _built(old, source, scope, [])
    gone = {key for each in replaced for key in each if key not in given} - {META}
    new = {
        key: node
        for key, node in (old | given if replacing else merge(old, given)).items()
        if key not in gone
    }
    writes.grow(size_of(Merged(new), scope.limits) - size_of(Merged(old)))
    for key in filter(gone.__contains__, list(old)):
        writes.tree.write("remove", (key,))
    for key, node in new.items():
        if key not in old or old[key] is not node:
            writes.tree.write("add", (key,), node)


def _declared_by(card: str, content: str, scope: Scope, repairs: list[str]) -> dict[str, Any]:
    """In a card's own entry, ``{{char}}`` and ``character`` mean that card, wherever it is in a group."""
    source = _parse(content, replace(scope, speaker=card), repairs)
    if card != scope.first and "character" in source and isinstance(source.get("cast", {}), dict):
        source["cast"] = {**source.get("cast", {}), card: source.pop("character")}
        return dict(following(source, {("character",): ("cast", card)}))
    return source


def _built(tree: dict[str, Any], source: object, scope: Scope, pairs: list[str]) -> dict[str, Any]:
    builder = Builder(scope, WriteOrigin.DECLARED)
    try:
        node = builder.root(json_copy(source, scope.limits), tree)
    except StateError as error:
        raise error._restated(pointer(builder.current_path)) from None
    if not is_object(node):
        raise invalid("it must be a JSON object")
    pairs += builder.two_string_pairs
    return dict(node)


def _parse(content: str, scope: Scope, repairs: list[str]) -> dict[str, Any]:
    text = without_fence(content.removeprefix("\ufeff"))
    if opening := _OPENING.search(text):
        text = without_fence(_CLOSING.split(text[opening.end() :], maxsplit=1)[0])
    if scope.dialect != "plain" and (fenced := _FENCED.search(text)):
        text = text[fenced.end() :].rpartition("\n```")[0] or text
    # MVU forgives more, so its cards are published with such faults. Our own authors get an error.
    value = _load(replace_names(text, _CHAR, _USER), scope, None if scope.dialect == "plain" else repairs)
    if not isinstance(value, dict):
        raise invalid("it must be an object, in JSON5 or YAML")
    names = {_CHAR: scope.char, _USER: scope.user}
    return dict(map_strings(value, lambda text: _STAND_IN.sub(lambda match: names[match[0]], text)))


def _load(text: str, scope: Scope, repairs: list[str] | None) -> Any:
    if all(not line or line[0] == "#" for line in map(str.strip, text.splitlines())):
        return {}
    json_cause = ""
    if text.lstrip().startswith(("{", "//", "/*")):
        try:
            return read_json5(text)
        except StateError as error:
            if repairs is not None and (mended := repair_object(text)) is not None:
                repairs.append("its JSON is broken, and was repaired")
                return mended
            json_cause = f"{error.cause}; as YAML: "
    nodes, depth = scope.limits.state_nodes, scope.limits.state_depth * LEVELS_PER_LEVEL
    try:
        return load_yaml(dedent(text), max_nodes=nodes, max_depth=depth, repairs=repairs)
    except YamlError as error:
        raise invalid(f"{json_cause}{error}") from None


def _warnings(tree: dict[str, Any], pairs: list[str]) -> list[str]:
    warnings = []
    if pairs:
        more = f" and {len(pairs) - _MOST_LISTED} more" if len(pairs) > _MOST_LISTED else ""
        warnings.append(
            f"two strings were read as [value, description] at {', '.join(pairs[:_MOST_LISTED])}{more}:"
            ' for a list write {"$value": ["a", "b"]}, or set $meta.pairs to true to silence this'
        )
    for field, near in list(dict(misspelt_fields(tree)).items())[:_MOST_LISTED]:
        outcome = (
            f"has no effect; did you mean {near!r}?" if near else "is not a field, and is read as 'access'"
        )
        warnings.append(f"$meta.{field} {outcome}")
    if is_object(tree.get("session_state")) and "patches" in tree["session_state"]:
        warnings.append(
            "session_state.patches is ordinary data: to patch the card, use the patches= argument"
        )
    return warnings
