"""The filters that print a tree: ``outline`` and ``yaml``."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from jinja2 import Undefined

from ..._base.meter import Meter
from .values import ITEM_BYTES, SCALARS, Shown, as_plain, text_size, unwrap

_PLAIN_KEY = re.compile(r"[^\s.\[\]'\"]([^.\[\]'\"\n]*[^\s.\[\]'\"])?")
_MORE = "…"
# An object with no more than these is printed before it is charged for.
_FEW_KEYS = 64
_to_json = json.JSONEncoder(ensure_ascii=False).encode

_WORDS = frozenset({"true", "false", "null", "yes", "no", "on", "off"})
_SYNTAX = re.compile(r": | #|[: ]\Z")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def outline(
    value: Any, meter: Meter, limit: int | None, path: str, *, nested: bool, rename: Mapping[str, str]
) -> str:
    """Each line is ``path: value  // description``, with the path as a reply's update would write it.

    ``nested`` indents keys instead, in about half the tokens. ``rename`` maps a path to the one to print.
    """
    if isinstance(value, Undefined):
        return ""
    writer = _Writer(meter, float("inf") if limit is None else limit, nested, rename)
    writer.write(value, path)
    return "\n".join([*writer.lines, _MORE] if writer.is_cut else writer.lines)


class _Writer:
    def __init__(self, meter: Meter, limit: float, nested: bool, rename: Mapping[str, str]) -> None:
        self.lines: list[str] = []
        self.is_cut = False
        self._meter = meter
        self._nested = nested
        self._rename = rename
        self._limit = self._left = limit

    def write(self, value: Any, path: str) -> None:
        description, path = None, self._rename.get(path, path) if self._rename else path
        if type(value) not in SCALARS and isinstance(value, Shown):
            description, value = value.template_description(), value.template_bare()
        if type(value) in SCALARS or not _is_container(value):
            self._left -= 1
            plain = value if type(value) in SCALARS else as_plain(value, self._meter, pairs=False)
            self._line(path, str(plain) if type(value) is int else _to_json(plain), description)
        elif isinstance(value, Mapping):
            self._object(value, path, description)
        else:
            self._list(value, path, description)

    def _object(self, members: Mapping[Any, Any], path: str, description: str | None) -> None:
        keys = list(members)
        if path and (description or self._nested or not keys):
            self._left -= not keys
            self._line(path, "" if keys else "{}", description)
        below = self._paths_below(path, description)
        is_small = len(keys) <= min(self._left, _FEW_KEYS) and not self._rename
        if is_small and isinstance(members, Shown) and (rows := members.template_scalars()) is not None:
            lines = [
                _line(below(key), str(value) if type(value) is int else _to_json(value), about)
                for key, value, about in rows
            ]
            self._meter.charge(text_size("".join(lines)) + ITEM_BYTES * len(lines))
            self._left -= len(lines)
            self.lines += lines
            return
        # Scalars first, so that one large branch does not push out the small values after it.
        postponed: list[tuple[Any, Any]] = []
        values = members.template_members() if isinstance(members, Shown) else iter(members.values())
        for key in keys:
            if len(postponed) >= self._left:
                self.is_cut = True
                break
            member = next(values)
            if type(member) not in SCALARS and _is_container(member) and len(keys) <= self._limit:
                postponed.append((key, member))
            else:
                self.write(member, below(str(key)))
        for key, member in postponed:
            if self._has_room():
                self.write(member, below(str(key)))

    def _list(self, items: Sequence[Any], path: str, description: str | None) -> None:
        shown = items if len(items) <= self._left else items[: max(int(self._left), 0)]
        self.is_cut |= len(shown) < len(items)
        if not any(map(_is_container, shown)):
            self._left -= max(len(shown), 1)
            self._line(path, _to_json(as_plain(list(shown), self._meter, pairs=False)), description)
            return
        if description or (path and self._nested):
            self._line(path, "", description)
        below = self._paths_below(path, description)
        for index, item in enumerate(shown):
            if self._has_room():
                self.write(item, below(index))

    def _paths_below(self, path: str, description: str | None) -> Callable[[str | int], str]:
        if self._nested:
            return partial(_below, " " * (len(path) - len(path.lstrip(" ")) + 2 * bool(path)), "", None)
        return partial(_below, "", path, description)

    def _has_room(self) -> bool:
        self.is_cut |= self._left <= 0
        return self._left > 0

    def _line(self, path: str, text: str, description: str | None) -> None:
        line = _line(path, text, description)
        self._meter.charge(text_size(line) + ITEM_BYTES)
        self.lines.append(line)


def _line(path: str, text: str, description: str | None) -> str:
    line = f"{path}: {text}".rstrip() if path else text
    return f"{line}  // {' '.join(description.split())}" if description else line


def _is_container(value: Any) -> bool:
    if type(value) in SCALARS:
        return False
    value = unwrap(value)
    return isinstance(value, (Mapping, Sequence)) and not isinstance(value, str)


def _below(indent: str, path: str, description: str | None, key: str | int) -> str:
    # An update sees a described node as a pair, so digits after it would pick one half of that.
    if description is not None and str(key).isdigit():
        path += "[0]"
    if isinstance(key, int):
        return f"{indent}{path}[{key}]"
    if not (key.isidentifier() or _PLAIN_KEY.fullmatch(key)):
        return f"{indent}{path}[{_to_json(key)}]"
    return f"{path}.{key}" if path else indent + key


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
