"""The stored form: JSON with no pairs, in which a scalar or a list that has ``$meta`` is in long form."""

from typing import Any, Final

META: Final = "$meta"
VALUE: Final = "$value"
ARRAY_META: Final = "$arrayMeta"
RESERVED: Final = frozenset((META, VALUE, ARRAY_META))

Meta = dict[str, Any]

ABSENT: Final[Any] = object()
NO_META: Final[Meta] = {}


def is_object(node: Any) -> bool:
    return isinstance(node, dict) and VALUE not in node


def is_long(node: Any) -> bool:
    return isinstance(node, dict) and VALUE in node


def meta_of(node: Any) -> Meta:
    return node.get(META, NO_META) if isinstance(node, dict) else NO_META


def value_of(node: Any) -> Any:
    """An object comes back as it is, with its ``$meta``."""
    return node.get(VALUE, node) if isinstance(node, dict) else node


def with_meta(node: Any, meta: Meta) -> Any:
    """The node's value with exactly this ``$meta``."""
    value = value_of(node)
    if not isinstance(value, dict):
        return {VALUE: value, META: meta} if meta else value
    if meta:
        return {**value, META: meta}
    return {key: child for key, child in value.items() if key != META} if META in value else value


def merge(lower: Any, upper: Any) -> Any:
    """The deep merge. What only one side has is shared, not copied."""
    meta = merge_meta(meta_of(lower), meta_of(upper))
    if not (is_object(lower) and is_object(upper)):
        return with_meta(upper, meta)
    merged = dict(lower)
    for key, child in upper.items():
        if key == META:
            merged[key] = meta
        else:
            merged[key] = merge(lower[key], child) if key in lower else child
    return merged


def merge_meta(lower: Meta, upper: Meta) -> Meta:
    if not lower or not upper:
        return upper or lower
    merged = {**lower, **upper}
    below, above = lower.get("template"), upper.get("template")
    if is_object(below):
        merged["template"] = merge(below, above) if is_object(above) else below
    return merged
