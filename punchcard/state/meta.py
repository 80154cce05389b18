"""Checks on ``$meta`` as an author wrote it."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

from ..errors import PunchcardError
from .stored import RESERVED, Meta, meta_of
from .values import invalid

_FLAG = ("true or false", lambda value: isinstance(value, bool))
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "description": ("a string", lambda value: isinstance(value, str)),
    "updatable": _FLAG,
    "extensible": _FLAG,
    "pairs": _FLAG,
    "strictSet": _FLAG,
    "necessary": ('"self", "children" or "all"', lambda value: value in ("self", "children", "all")),
    "required": (
        "a list of keys",
        lambda value: isinstance(value, list) and all(isinstance(key, str) for key in value),
    ),
}


def read_meta(written: object, check_access: Callable[[object], None]) -> Meta:
    """A checked copy, with ``strictSet`` spelled ``pairs``. A template is left as it was written."""
    if not isinstance(written, dict):
        raise invalid("$meta must be an object")
    for field, value in written.items():
        if field in RESERVED:
            raise invalid(f"$meta cannot hold {field}")
        if field in _FIELDS and not _FIELDS[field][1](value):
            raise invalid(f"$meta.{field} must be {_FIELDS[field][0]}")
    if "access" in written:
        if not isinstance(written["access"], dict):
            raise invalid('$meta.access must be an object, such as {"scope": "private", "owner": "Ann"}')
        try:
            check_access(written["access"])
        except PunchcardError as error:
            raise invalid(f"$meta.access: {error}") from None
    meta = dict(written)
    if meta.pop("strictSet", False):
        meta.setdefault("pairs", False)
    return meta


def misspelt_fields(node: Any) -> Iterator[tuple[str, str]]:
    """Each unknown field in a stored tree that is nearly a known one, with that one."""
    known = [*_FIELDS, "access", "template"]
    for field in meta_of(node):
        if field not in known:
            yield from ((field, near) for near in get_close_matches(field.lower(), known, 1, 0.8))
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from misspelt_fields(child)
