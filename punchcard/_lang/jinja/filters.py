"""The allow-lists of filters and tests: Jinja's own, metered, and given bare values."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sized
from functools import partial
from typing import Any

from jinja2 import Environment, TemplateRuntimeError, Undefined, filters
from jinja2.runtime import Context
from jinja2.tests import TESTS
from markupsafe import escape

from ..._base.meter import Meter
from .builtins import calculate, join, pairs, percent, replace, text_method
from .tree_filters import outline, yaml_lines
from .values import (
    ACTIVE,
    ITEM_BYTES,
    Shown,
    as_json,
    as_plain,
    as_text,
    charge_new,
    charge_use,
    check_bits,
    metered_iter,
    reserve,
    step,
    undefined,
    unwrap,
    weigh,
)

# Splitting text into words takes about this many times its size.
_WORDS_FACTOR = 32
# Cutting text shorter, again and again, copies about this many bytes in the time of one byte's work.
_COPIES_PER_BYTE = 256
_RUN = re.compile(r"\S+|\s+")

Filter = Callable[..., Any]


def _jinja_filter(function: Callable[..., Any], factor: int) -> Callable[..., Any]:
    def run(meter: Meter, text: str, *args: Any, **options: Any) -> Any:
        reserve(factor * len(text), meter)
        result = function(text, *args, **options)
        return charge_new(str(result), meter) if isinstance(result, str) else result

    return run


def _indent(meter: Meter, text: str, width: Any = 4, first: bool = False, blank: bool = False) -> str:
    if not first and text.isprintable():  # One line.
        return text
    size = width if isinstance(width, int) else len(width := as_text(width, meter))
    reserve(_WORDS_FACTOR * len(text), meter)
    reserve((len(text.splitlines()) + 1) * size, meter)
    return charge_new(filters.do_indent(text, width, first, blank), meter)


def _striptags(meter: Meter, text: str) -> str:
    reserve(_WORDS_FACTOR * len(text) + text.count("<") * len(text) // _COPIES_PER_BYTE, meter)
    return charge_new(filters.do_striptags(text), meter)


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
    wrapped = filters.do_wordwrap(environment, text, width, break_long_words, "\n", break_on_hyphens)
    return replace(meter, wrapped, "\n", wrapstring)


def _text_filters(environment: Environment) -> dict[str, Callable[..., Any]]:
    escaping = _jinja_filter(escape, 6)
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
        "title": _jinja_filter(filters.do_title, _WORDS_FACTOR),
        "trim": lambda meter, text, chars=None: text_method("strip", meter, text, chars),
        "truncate": _jinja_filter(partial(filters.do_truncate, environment), 1),
        "upper": partial(text_method, "upper"),
        "urlencode": _jinja_filter(filters.do_urlencode, _WORDS_FACTOR),
        "wordcount": _jinja_filter(filters.do_wordcount, _WORDS_FACTOR),
        "wordwrap": partial(_wordwrap, environment),
    }


def _metered(function: Filter, *, text: bool = False) -> Filter:
    def run(value: Any, /, *args: Any, **options: Any) -> Any:
        meter = ACTIVE.get().meter
        value = charge_use(as_text(value, meter) if text else value, meter)
        if options:
            options = {name: unwrap(option) for name, option in options.items()}
        return function(meter, value, *map(unwrap, args), **options)

    return run


def _scalar(function: Filter) -> Filter:
    return lambda meter, value, *args, **options: charge_new(function(value, *args, **options), meter)


def _over_items(function: Filter, *first: Any) -> Filter:
    def run(meter: Meter, items: Any, *args: Any, **options: Any) -> Any:
        _reserve_attribute_paths((*args, *options.values()), meter)
        return charge_new(function(*first, metered_iter(items, meter), *args, **options), meter)

    return run


def _reserve_attribute_paths(arguments: tuple[Any, ...], meter: Meter) -> None:
    """Jinja splits ``attribute="a.b,c"`` into steps, and takes them all for every item."""
    for argument in arguments:
        if isinstance(argument, str):
            reserve(ITEM_BYTES * (argument.count(".") + argument.count(",")), meter)


def _chunks(function: Filter) -> Filter:
    def run(meter: Meter, items: Any, count: int, fill_with: Any = None) -> Any:
        reserve(count * (ITEM_BYTES + weigh(fill_with, meter)), meter)
        return charge_new(
            [charge_new(chunk, meter) for chunk in function(metered_iter(items, meter), count, fill_with)],
            meter,
        )

    return run


def _pluck(items: Any, attribute: Any) -> Any:
    if attribute is None:
        return items
    return map(filters.make_attrgetter(ACTIVE.get().environment, attribute), items)


def _join(meter: Meter, items: Any, d: Any = "", attribute: Any = None) -> str:
    return join(meter, as_text(d, meter), _pluck(items, attribute))


def _sum(meter: Meter, items: Any, attribute: Any = None, start: Any = 0) -> Any:
    for item in _pluck(items, attribute):
        start = calculate("+", start, item, meter)
    return start


def _items(meter: Meter, mapping: Any) -> list[tuple[Any, Any]]:
    if isinstance(mapping, Undefined):
        return []
    if not isinstance(mapping, Mapping):
        raise TemplateRuntimeError("only an object has items")
    return pairs(meter, mapping)


def _dictsort(meter: Meter, mapping: Any, *args: Any, **options: Any) -> Any:
    return filters.do_dictsort(dict(_items(meter, mapping)), *args, **options)


def _length(meter: Meter, items: Any) -> int:
    return len(items) if isinstance(items, Sized) else sum(1 for _ in metered_iter(items, meter))


def _last(meter: Meter, items: Any) -> Any:
    if isinstance(items, Iterator):
        items = deque(metered_iter(items, meter), maxlen=1)
    return next(reversed(items), undefined("last item"))


def _reverse(meter: Meter, items: Any) -> Any:
    if isinstance(items, Undefined):
        return []
    return charge_new(
        filters.do_reverse(metered_iter(items, meter) if isinstance(items, Iterator) else items), meter
    )


def _round(meter: Meter, number: Any, precision: int = 0, method: Any = "common") -> Any:
    check_bits(4 * abs(precision))
    return filters.do_round(number, precision, method)


def _random(meter: Meter, items: Any) -> Any:
    choices = list(metered_iter(items, meter))
    return choices[ACTIVE.get().call_helper("pick", list(range(len(choices))))] if choices else undefined(0)


def _yaml(meter: Meter, value: Any) -> str:
    plain = as_plain(value, meter, pairs=True)
    return "\n".join([charge_new(line, meter) for line in yaml_lines(plain)])


def _tojson(meter: Meter, value: Any, indent: int | None = None) -> str:
    return as_json(value, meter, indent if indent is None else int(indent))


def _vwd(value: Any) -> Any:
    if not isinstance(value, Shown):
        return value
    plain, description = as_plain(value, ACTIVE.get().meter, pairs=True), value.template_description()
    return plain if description is None else [plain, description]


def _outline(value: Any, limit: Any = None, path: Any = "", nested: Any = False, rename: Any = None) -> str:
    meter = ACTIVE.get().meter
    meter.seconds_left()
    names = {
        old: as_text(new, meter) for old, new in dict(as_plain(rename, meter, pairs=False) or {}).items()
    }
    return outline(value, meter, unwrap(limit), as_text(path, meter), nested=bool(nested), rename=names)


def _display(meter: Meter, value: Any) -> Any:
    return value if isinstance(value, Undefined) else as_plain(value, meter, pairs=False)


def metered_filters(environment: Environment) -> dict[str, Filter]:
    """All of Jinja's but ``urlize`` and ``xmlattr``, which make HTML."""
    context = Context(environment, {}, None, {})
    on_values: dict[str, Filter] = {
        "abs": _scalar(abs),
        "batch": _chunks(filters.do_batch),
        "count": _length,
        "dictsort": _dictsort,
        "display": _display,
        "filesizeformat": _scalar(filters.do_filesizeformat),
        "first": lambda meter, items: next(iter(items), undefined("first item")),
        "float": _scalar(filters.do_float),
        "groupby": _over_items(filters.sync_do_groupby, environment),
        "int": _scalar(filters.do_int),
        "items": _items,
        "join": _join,
        "last": _last,
        "length": _length,
        "list": _over_items(list),
        "map": _over_items(filters.sync_do_map, context),
        "max": _over_items(filters.do_max, environment),
        "min": _over_items(filters.do_min, environment),
        "pprint": partial(_tojson, indent=2),
        "random": _random,
        "reject": _over_items(filters.sync_do_reject, context),
        "rejectattr": _over_items(filters.sync_do_rejectattr, context),
        "reverse": _reverse,
        "round": _round,
        "select": _over_items(filters.sync_do_select, context),
        "selectattr": _over_items(filters.sync_do_selectattr, context),
        "slice": _chunks(filters.sync_do_slice),
        "sort": _over_items(filters.do_sort, environment),
        "sum": _sum,
        "tojson": _tojson,
        "unique": _over_items(filters.sync_do_unique, environment),
        "yaml": _yaml,
    }
    return {
        **{name: _metered(function) for name, function in on_values.items()},
        **{name: _metered(function, text=True) for name, function in _text_filters(environment).items()},
        "attr": step,
        "d": filters.do_default,
        "default": filters.do_default,
        "outline": _outline,
        "vwd": _vwd,
    }


def metered_tests(environment: Environment) -> dict[str, Filter]:
    def unmetered(test: Filter) -> Filter:
        return lambda meter, *args, **options: test(*args, **options)

    # Jinja's own would format text with %, or print a value with no limit.
    own: dict[str, Filter] = {
        "divisibleby": lambda meter, value, num: calculate("%", value, num, meter) == 0,
        "even": lambda meter, value: calculate("%", value, 2, meter) == 0,
        "odd": lambda meter, value: calculate("%", value, 2, meter) == 1,
        "lower": lambda meter, value: as_text(value, meter).islower(),
        "upper": lambda meter, value: as_text(value, meter).isupper(),
        "filter": lambda meter, name: name in environment.filters,
        "test": lambda meter, name: name in environment.tests,
    }
    tests: dict[str, Any] = TESTS
    return {name: _metered(own.get(name) or unmetered(test)) for name, test in tests.items()}
