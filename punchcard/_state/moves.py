"""A card's node moves when the card does, and the access conditions that read it follow."""

import re
from collections.abc import Mapping
from typing import Any

from .tree import META

_KEY = r"""\s*(?:\.\s*(\w+)|\[\s*(?:"([^"\\]*)"|'([^'\\]*)')\s*\])"""
_CARDS_NODE = re.compile(rf"(?<![\w.])state{_KEY}(?:{_KEY})?")

Home = tuple[str, ...]


def following(node: Any, moves: Mapping[Home, Home]) -> Any:
    """A stored or declared node, with each condition in it reading the new homes."""
    if isinstance(node, list):
        return [following(each, moves) for each in node]
    if not isinstance(node, dict):
        return node
    return {key: (_meta if key == META else following)(each, moves) for key, each in node.items()}


def _meta(meta: Any, moves: Mapping[Home, Home]) -> Any:
    def moved(match: re.Match[str]) -> str:
        keys = tuple(key for key in match.groups() if key is not None)
        for old, new in moves.items():
            if keys[: len(old)] == old:
                return "state" + "".join(map(_step, (*new, *keys[len(old) :])))
        return match[0]

    meta = following(meta, moves)
    access = meta.get("access") if isinstance(meta, dict) else None
    if isinstance(access, dict) and isinstance(access.get("condition"), str):
        access["condition"] = _CARDS_NODE.sub(moved, access["condition"])
    return meta


def _step(key: str) -> str:
    return f".{key}" if key.isascii() and key.isidentifier() else f"[{key!r}]"
