"""Knows an ``access`` under another name, so that a typo publishes no secret."""

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

_SECRET_SCOPES = ("shared", "private", "conditional")
_FIELDS = frozenset({"scope", "participants", "owner", "condition"})
_NEAR = 0.65


def misspelt_access(fields: Mapping[str, Any], unknown: Iterable[str]) -> str | None:
    """The first unknown key that plainly holds an access, or is nearly "access" and holds the like."""
    for key in unknown:
        value = fields[key]
        if isinstance(value, Mapping):
            if value.get("scope") in _SECRET_SCOPES and len(value) > 1 and value.keys() <= _FIELDS:
                return key
            is_alike = not _FIELDS.isdisjoint(value)
        else:
            is_alike = value in _SECRET_SCOPES
        if is_alike and SequenceMatcher(None, str(key)[:64].lower(), "access").ratio() >= _NEAR:
            return key
    return None
