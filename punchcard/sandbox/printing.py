"""Values as text, and as plain JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from jinja2 import TemplateRuntimeError, Undefined
from jinja2.environment import TemplateModule
from jinja2.runtime import LoopContext, TemplateReference
from jinja2.utils import Cycler, Namespace

from ..meter import Meter
from .protocol import SCALARS, Exposed, Shown, bare
from .sizes import each, made, reserve, text_size, weigh

_UNPRINTABLE = (Namespace, Cycler, LoopContext, TemplateReference, TemplateModule)
_COLLECTIONS = (Mapping, Sequence, Set, Iterator)


def as_text(value: Any, meter: Meter) -> str:
    """What ``{{ value }}`` prints. An object or a list is one line of JSON; nothing prints an address."""
    if type(value) is str:
        return value
    value = bare(value)
    if type(value) in SCALARS or isinstance(value, (str, Undefined)) or _prints_itself(value):
        return str(value)
    if isinstance(value, _UNPRINTABLE):
        raise TemplateRuntimeError(f"a {type(value).__name__} cannot be printed: print one of its attributes")
    if isinstance(value, _COLLECTIONS):
        return as_json(value, meter)
    if callable(value):
        raise TemplateRuntimeError("a function or a macro cannot be printed: call it with ()")
    if not _has_text(value):
        raise TemplateRuntimeError(f"this {type(value).__name__} cannot be printed whole")
    return str(value)


def _has_text(value: object) -> bool:
    kind: Any = type(value)
    return kind.__str__ is not object.__str__


def _prints_itself(value: object) -> bool:
    return isinstance(value, Exposed) and _has_text(value)


def as_plain(value: Any, meter: Meter, *, pairs: bool) -> Any:
    """A copy as plain JSON. With ``pairs``, the state's objects and lists keep the descriptions in them."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, Shown):
        meter.seconds_left()
        copy = value.to_prompt() if pairs else value.to_display()
        meter.charge(weigh(copy, meter))
        return copy
    if isinstance(value, Undefined):
        return None
    if isinstance(value, Mapping):
        members = {_plain_key(key, meter): as_plain(value[key], meter, pairs=pairs) for key in value}
        return made(members, meter)
    if isinstance(value, _COLLECTIONS) and not isinstance(value, (str, *_UNPRINTABLE)):
        return made([as_plain(item, meter, pairs=pairs) for item in each(value, meter)], meter)
    if isinstance(value, Exposed) and not _has_text(value):
        return _plain_attributes(value, meter, pairs)
    return as_text(value, meter)


def _plain_key(key: object, meter: Meter) -> object:
    key = bare(key)
    return key if type(key) in SCALARS else as_text(key, meter)


def _plain_attributes(value: Exposed, meter: Meter, pairs: bool) -> Any:
    if hasattr(value, "__iter__"):
        return as_plain(iter(value), meter, pairs=pairs)
    attributes = ((name, getattr(value, name)) for name in sorted(value.template_names))
    return as_plain({name: item for name, item in attributes if not callable(item)}, meter, pairs=pairs)


def as_json(value: Any, meter: Meter, indent: int | None = None) -> str:
    """Keys stay in order, and nothing is escaped that JSON does not require."""
    plain = as_plain(value, meter, pairs=True)
    if indent is not None:
        _reserve_indented(plain, indent, meter)
    if isinstance(plain, str):
        reserve(6 * len(plain) if not plain.isprintable() else 0, meter)
    text = json.dumps(plain, ensure_ascii=False, indent=indent)
    meter.charge(text_size(text))
    return text


def _reserve_indented(plain: Any, indent: int, meter: Meter) -> None:
    """Make sure that there is room for ``plain`` with each item on an indented line."""
    total, depth, level = 0, 0, [plain]
    while level:
        depth += 1
        total += 2 * len(level) * depth * max(indent, 0)
        reserve(total, meter)
        level = [
            child
            for item in level
            if isinstance(item, (dict, list))
            for child in (item.values() if isinstance(item, dict) else item)
        ]
