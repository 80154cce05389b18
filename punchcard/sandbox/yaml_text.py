"""The ``yaml`` filter. It runs on every turn, and ruamel's writer takes 0.2 ms for each node."""

import json
import re
from collections.abc import Iterator
from typing import Any

_WORDS = frozenset({"true", "false", "null", "yes", "no", "on", "off"})
_SYNTAX = re.compile(r": | #|[: ]\Z")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def yaml_lines(value: Any) -> Iterator[str]:
    """Block style, keys in order, and one line for each scalar."""
    if not _is_block(value):
        yield _scalar(value)
    elif isinstance(value, list):
        for item in value:
            for number, line in enumerate(yaml_lines(item)):
                yield ("  " if number else "- ") + line
    else:
        for key, item in value.items():
            if _is_block(item):
                yield f"{_scalar(key)}:"
                yield from (f"  {line}" for line in yaml_lines(item))
            else:
                yield f"{_scalar(key)}: {_scalar(item)}"


def _is_block(value: Any) -> bool:
    return isinstance(value, (dict, list)) and bool(value)


def _scalar(value: Any) -> str:
    if isinstance(value, str) and _needs_no_quotes(value):
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _needs_no_quotes(text: str) -> bool:
    return (
        text[:1].isalpha() and text.isprintable() and text.lower() not in _WORDS and not _SYNTAX.search(text)
    )
