"""``%`` and ``str.format``, with widths checked before anything is padded."""

import re
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

from jinja2 import TemplateRuntimeError

from ..meter import Meter
from .lookup import step
from .printing import as_text
from .protocol import bare
from .sizes import made, reserve

_PERCENT_FIELD = re.compile(r"%(?:\(([^()]*)\))?([-#0 +]*[\d*]*\.?[\d*]*)(.?)", re.DOTALL)
_FIELD_STEP = re.compile(r"\.([^.[]+)|\[([^[\]]*)\]")
_NUMBER = re.compile(r"\d+")


def _formattable(value: Any, meter: Meter) -> Any:
    value = bare(value)
    return value if isinstance(value, (int, float)) else as_text(value, meter)


def _reserve_widths(spec: str, meter: Meter) -> None:
    for number in _NUMBER.finditer(spec):
        reserve(int(number[0][:20]), meter)


def percent(text: str, arguments: Any, meter: Meter) -> str:
    """Formats one field at a time, so that each is charged before the next is made."""
    pending = list(reversed(arguments)) if type(arguments) is tuple else [arguments]

    def fill(field: re.Match[str]) -> str:
        key, spec, kind = field.groups()
        if kind == "%":
            return made(kind, meter)
        if "*" in spec:
            raise TemplateRuntimeError("a format's width cannot be '*': write the number")
        if key is None and not pending:
            raise TemplateRuntimeError("the format has more fields than values")
        value = pending.pop() if key is None else arguments[key]
        _reserve_widths(spec, meter)
        return made(f"%{spec}{kind}" % (_formattable(value, meter),), meter)

    meter.charge(len(text))
    filled = _PERCENT_FIELD.sub(fill, text)
    if pending and not isinstance(arguments, Mapping):
        raise TemplateRuntimeError("the format has more values than fields")
    return filled


class Braces(Formatter):
    """``str.format``, whose ``{0.name}`` fields take the same steps as a template."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        first = re.split(r"[.[]", field_name, maxsplit=1)[0]
        value = args[int(first)] if first.isdecimal() else kwargs[first]
        for match in _FIELD_STEP.finditer(field_name, len(first)):
            self._meter.tick()
            value = step(value, match[1] or (int(match[2]) if match[2].isdecimal() else match[2]))
        return _formattable(value, self._meter), first

    def format_field(self, value: Any, format_spec: str) -> str:
        _reserve_widths(format_spec, self._meter)
        self._meter.charge(8)
        return made(format(value, format_spec), self._meter)
