"""The filters that work on text. Each takes the meter, then its input as it would print."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import Environment, TemplateRuntimeError
from jinja2 import filters as stock
from markupsafe import escape

from ..meter import Meter
from .active import ACTIVE
from .formatting import percent
from .methods import replace, text_method
from .printing import as_text
from .sizes import made, reserve

# Splitting text into words takes about this many times its size.
_WORDS_FACTOR = 32
# Cutting text shorter, again and again, copies about this many bytes in the time of one byte's work.
_COPIES_PER_BYTE = 256
_RUN = re.compile(r"\S+|\s+")


def _stock(function: Callable[..., Any], factor: int) -> Callable[..., Any]:
    def run(meter: Meter, text: str, *args: Any, **options: Any) -> Any:
        reserve(factor * len(text), meter)
        result = function(text, *args, **options)
        return made(str(result), meter) if isinstance(result, str) else result

    return run


def _indent(meter: Meter, text: str, width: Any = 4, first: bool = False, blank: bool = False) -> str:
    size = width if isinstance(width, int) else len(width := as_text(width, meter))
    reserve(_WORDS_FACTOR * len(text), meter)
    reserve((len(text.splitlines()) + 1) * size, meter)
    return made(stock.do_indent(text, width, first, blank), meter)


def _striptags(meter: Meter, text: str) -> str:
    reserve(_WORDS_FACTOR * len(text) + text.count("<") * len(text) // _COPIES_PER_BYTE, meter)
    return made(stock.do_striptags(text), meter)


def _format(meter: Meter, text: str, /, *args: Any, **fields: Any) -> str:
    if args and fields:
        raise TemplateRuntimeError("format takes values by position or by name, not both")
    return percent(text, fields or args, meter)


def _macros(meter: Meter, text: str, *args: Any, **options: Any) -> Any:
    return ACTIVE.get().call_helper("|macros", text, *args, **options)


def _wordwrap(
    environment: Environment,
    meter: Meter,
    text: str,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: Any = "\n",
    break_on_hyphens: bool = True,
) -> str:
    reserve(2 * _WORDS_FACTOR * len(text), meter)
    reserve(sum(len(run) ** 2 for run in _RUN.findall(text)) // _COPIES_PER_BYTE, meter)
    wrapped = stock.do_wordwrap(environment, text, width, break_long_words, "\n", break_on_hyphens)
    return replace(meter, wrapped, "\n", wrapstring)


def text_filters(environment: Environment) -> dict[str, Callable[..., Any]]:
    escaping = _stock(escape, 6)
    return {
        "capitalize": partial(text_method, "capitalize"),
        "center": lambda meter, text, width=80: text_method("center", meter, text, width),
        "e": escaping,
        "escape": escaping,
        "forceescape": escaping,
        "format": _format,
        "indent": _indent,
        "lower": partial(text_method, "lower"),
        "macros": _macros,
        "replace": replace,
        "safe": lambda meter, text: text,
        "string": lambda meter, text: text,
        "striptags": _striptags,
        "title": _stock(stock.do_title, _WORDS_FACTOR),
        "trim": lambda meter, text, chars=None: text_method("strip", meter, text, chars),
        "truncate": _stock(partial(stock.do_truncate, environment), 1),
        "upper": partial(text_method, "upper"),
        "urlencode": _stock(stock.do_urlencode, _WORDS_FACTOR),
        "wordcount": _stock(stock.do_wordcount, _WORDS_FACTOR),
        "wordwrap": partial(_wordwrap, environment),
    }
