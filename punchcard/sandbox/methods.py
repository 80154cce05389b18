"""The methods that a template may call on text, lists, mappings, dates and loops. None changes its owner."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from typing import Any

from jinja2.runtime import LoopContext
from jinja2.utils import Cycler

from ..meter import Meter
from .formatting import Braces
from .lookup import step
from .printing import as_text
from .protocol import bare
from .sizes import ITEM_BYTES, each, made, reserve, text_size

Method = Callable[..., Any]

# A search that may compare every pair of characters does about this many in the time of one byte's work.
_COMPARISONS_PER_BYTE = 16


def join(meter: Meter, separator: str, items: Any) -> str:
    pieces = [as_text(item, meter) for item in each(bare(items), meter)]
    meter.charge(sum(map(text_size, pieces)) + text_size(separator) * max(len(pieces) - 1, 0))
    return separator.join(pieces)


def replace(meter: Meter, text: str, old: Any, new: Any, count: Any = None) -> str:
    old, new, count = as_text(old, meter), as_text(new, meter), bare(count)
    found = text.count(old)
    times = found if count is None or count < 0 else min(found, count)
    reserve(len(text) + times * text_size(new), meter)
    return made(text.replace(old, new, times), meter)


def text_method(name: str, meter: Meter, text: str, *args: Any, **options: Any) -> Any:
    """Call a method of ``str`` once its worst case is known to fit."""
    values = [_text_argument(value) for value in (*args, *options.values())]
    _TEXT_COSTS[name](text, values, meter)
    result = getattr(str, name)(text, *values[: len(args)], **dict(zip(options, values[len(args) :])))  # noqa: B905
    if isinstance(result, (list, tuple)):
        meter.charge(len(text) + ITEM_BYTES * len(result))
    return made(result, meter)


def _text_argument(value: Any) -> Any:
    return tuple(map(bare, value)) if type(value) is tuple else bare(value)


def _linear(text: str, values: list[Any], meter: Meter) -> None:
    reserve(len(text), meter)


def _padding(text: str, values: list[Any], meter: Meter) -> None:
    reserve(4 * sum(value for value in values if isinstance(value, int)), meter)


def _searching(text: str, values: list[Any], meter: Meter) -> None:
    sought = sum(len(value) for value in values if isinstance(value, str))
    reserve(len(text) * sought // _COMPARISONS_PER_BYTE, meter)


def _splitting(text: str, values: list[Any], meter: Meter) -> None:
    _searching(text, values, meter)
    separators = [value for value in values if isinstance(value, str)]
    reserve(ITEM_BYTES * (text.count(separators[0]) if separators else len(text) // 4), meter)


def _tabs(text: str, values: list[Any], meter: Meter) -> None:
    reserve(text.count("\t") * (values[0] if values else 8), meter)


_TEXT_COSTS = {
    name: cost
    for cost, names in (
        (_linear, "capitalize casefold lower upper swapcase title removeprefix removesuffix partition"),
        (_linear, "startswith endswith count find index isalnum isalpha isascii isdecimal isdigit"),
        (_linear, "islower isupper isnumeric isspace istitle"),
        (_padding, "center ljust rjust zfill"),
        (_searching, "strip lstrip rstrip rfind rindex rpartition"),
        (_splitting, "split rsplit splitlines"),
        (_tabs, "expandtabs"),
    )
    for name in names.split()
}


def _format(meter: Meter, text: str, /, *args: Any, **fields: Any) -> str:
    meter.charge(len(text))
    return Braces(meter).vformat(text, args, fields)


def pairs(meter: Meter, mapping: Any) -> list[tuple[Any, Any]]:
    meter.charge(ITEM_BYTES * len(mapping))
    return [(key, mapping[key]) for key in mapping]


def _get(meter: Meter, mapping: Any, key: Any, default: Any = None) -> Any:
    return step(mapping, key) if bare(key) in mapping else default


def _strftime(meter: Meter, moment: date, pattern: str) -> str:
    reserve(1024 * len(pattern), meter)
    return made(moment.strftime(pattern), meter)


def _own(name: str) -> Method:
    return lambda meter, owner, *args: getattr(owner, name)(*args)


_METHODS: tuple[tuple[type, Mapping[str, Method]], ...] = (
    (
        str,
        {name: partial(text_method, name) for name in _TEXT_COSTS}
        | {"join": join, "replace": replace, "format": _format},
    ),
    (
        Mapping,
        {
            "get": _get,
            "items": pairs,
            "keys": lambda meter, mapping: made(list(mapping), meter),
            "values": lambda meter, mapping: made([mapping[key] for key in mapping], meter),
        },
    ),
    (
        Sequence,
        {
            "count": lambda meter, items, item: list(each(items, meter)).count(bare(item)),
            "index": lambda meter, items, item: list(each(items, meter)).index(bare(item)),
        },
    ),
    (LoopContext, {name: _own(name) for name in ("cycle", "changed")}),
    (Cycler, {name: _own(name) for name in ("next", "reset")}),
    (date, {name: _own(name) for name in ("isoformat", "weekday", "date")} | {"strftime": _strftime}),
    (timedelta, {"total_seconds": _own("total_seconds")}),
)


def find_method(owner: object, name: str) -> Method | None:
    """The method takes the meter, then the owner, then the template's arguments."""
    for kind, methods in _METHODS:
        if name in methods and isinstance(owner, kind):
            return methods[name]
    return None
