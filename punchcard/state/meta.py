"""Checks on ``$meta`` as an author wrote it."""

from collections.abc import Callable
from typing import Any

from ..errors import PunchcardError
from .stored import RESERVED, Meta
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
