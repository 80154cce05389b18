"""The body of a ``<JSONPatch>`` block, read into its elements."""

import re
from typing import Any

from ..errors import StateError
from .literals import COMMENT, QUOTED, read_json5, unreadable, without_fence
from .scanner import without_reasoning

_TOKEN = re.compile(rf"[{{}}\[\]]|{QUOTED}|{COMMENT}")
_COMMENT = re.compile(COMMENT)


def read_block(body: str) -> list[Any]:
    """Nothing, an array, or whole objects one after another. Raises a ``parse_error`` otherwise."""
    try:
        return _elements(without_fence(body))
    except StateError:
        if "<" not in body:
            raise
    return _elements(without_fence(without_reasoning(body)))


def _elements(text: str) -> list[Any]:
    values: list[Any] = []
    depth = position = 0
    for token in _TOKEN.finditer(text):
        mark = text[token.start()]
        if mark in "{[":
            if depth == 0:
                _check_gap(text[position : token.start()], after_value=bool(values))
                position = token.start()
            depth += 1
        elif mark in "}]":
            depth -= 1
            if depth == 0:
                values.append(read_json5(text[position : token.end()]))
                position = token.end()
    _check_gap(text[position:], after_value=bool(values))
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    if any(isinstance(value, list) for value in values):
        raise unreadable("the block holds more than one array")
    return values


def _check_gap(text: str, *, after_value: bool) -> None:
    if _COMMENT.sub("", text).strip() not in (("", ",") if after_value else ("",)):
        raise unreadable("the block must hold a JSON array of ops, or whole objects")
