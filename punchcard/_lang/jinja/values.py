"""The values that a template handles: what it may read of each, what each costs, and how it prints.

Memory is charged when a value is made. A container must also fit in what is left with everything in it
counted in full, however often one item recurs, so that printing, hashing or comparing it stays cheap.

The methods of text, lists and mappings are not attributes. They exist only where they are called, so a
missing ``state.items`` is undefined and ``state.items()`` works beside a key of that name.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextvars import ContextVar
from datetime import date, timedelta
from typing import Any, ClassVar, Final, Protocol, TypeVar

from jinja2 import ChainableUndefined, Environment, Template, TemplateRuntimeError, Undefined
from jinja2.environment import TemplateModule
from jinja2.runtime import BlockReference, LoopContext, Macro, TemplateReference
from jinja2.utils import Cycler, Namespace

from ..._base.meter import Meter
from ...errors import LimitError

MISSING: Final = object()
SCALARS: Final = frozenset({str, int, float, bool, type(None)})

T = TypeVar("T")

SLOT_BYTES = 8
ITEM_BYTES = 64
OBJECT_BYTES = 1024
INTEGER_BITS = 4096
_SHORT_TEXT = 4096

_UNPRINTABLE = (Namespace, Cycler, LoopContext, TemplateReference, TemplateModule)
_COLLECTIONS = (Mapping, Sequence, Set, Iterator)

_ATTRIBUTES: tuple[tuple[type, frozenset[str]], ...] = (
    (
        LoopContext,
        frozenset(
            {"index", "index0", "revindex", "revindex0", "first", "last", "length", "depth", "depth0"}
            | {"previtem", "nextitem"}
        ),
    ),
    (tuple, frozenset({"grouper", "list"})),
    (Cycler, frozenset({"current"})),
    (BlockReference, frozenset({"super"})),
    (Macro, frozenset({"name", "arguments"})),
    (date, frozenset({"year", "month", "day", "hour", "minute", "second"})),
    (timedelta, frozenset({"days", "seconds"})),
)


class Exposed:
    """A host object. Only ``template_names`` can be read; ``[]``, loops, ``len`` and ``str`` also work."""

    __slots__ = ()
    template_names: ClassVar[frozenset[str]] = frozenset()


class Shown:
    """A read-only JSON value that may have a description. Objects are Mappings, and lists Sequences."""

    __slots__ = ()

    def template_child(self, key: object) -> object:
        """The member or item, else ``value`` and ``description`` if it is described, else ``MISSING``."""
        raise NotImplementedError

    def template_members(self) -> Iterator[object]:
        """Of an object: the member at each key, in order. None is reached until it is asked for."""
        raise NotImplementedError

    def template_scalars(self) -> Sequence[tuple[str, Any, str | None]] | None:
        """Of an object that holds only scalars: each key, value and description, which is quicker."""
        return None

    def template_bare(self) -> object:
        """The plain scalar. An object or a list gives itself."""
        raise NotImplementedError

    def template_description(self) -> str | None:
        raise NotImplementedError

    def to_display(self) -> Any:
        """A copy as plain JSON, with bare values."""
        raise NotImplementedError

    def to_prompt(self) -> Any:
        """A copy as plain JSON, with the described nodes inside it as ``[value, description]``."""
        raise NotImplementedError


def unwrap(value: Any) -> Any:
    """Drop a scalar's description. Every operator, filter, test and method starts with this."""
    if type(value) in SCALARS or not isinstance(value, Shown):
        return value
    return value.template_bare()


def undefined(name: object) -> ChainableUndefined:
    return ChainableUndefined(name=str(name)[:80] if type(name) in SCALARS else "item")


class Running(Protocol):
    """The render in progress, for the code that Jinja calls with no way to pass it."""

    meter: Meter
    environment: Environment

    def call_helper(self, name: str, /, *args: Any, **options: Any) -> Any: ...

    def template(self, wanted: Any) -> Template: ...


ACTIVE: ContextVar[Running] = ContextVar("render")


def check_clock() -> None:
    """Stop the running render, if there is one and its time is up. Slow work calls this first."""
    run = ACTIVE.get(None)
    if run is not None:
        run.meter.seconds_left()


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def reserve(size: int, meter: Meter) -> None:
    """Refuse work that would need ``size`` bytes for a moment, without charging for it."""
    if size > meter.bytes_left:
        meter.charge(size)


def check_bits(bits: float) -> None:
    if bits > INTEGER_BITS:
        raise LimitError(f"an integer would have more than {INTEGER_BITS:,} bits")


def weigh(value: Any, meter: Meter) -> int:
    """The size of ``value`` written out in full. Raises as soon as that is more than is left."""
    total, pending = 0, [value]
    while pending:
        item = pending.pop()
        kind = type(item)
        if issubclass(kind, str):
            total += len(item)
        elif kind is int:
            total += item.bit_length() // 3
        elif issubclass(kind, (list, tuple, dict, range)):
            total += ITEM_BYTES * len(item)
            reserve(total, meter)
            meter.tick()
            if kind is not range:
                pending.extend(item)
            if issubclass(kind, dict):
                pending.extend(item.values())
    reserve(total, meter)
    return total


def charge_new(value: T, meter: Meter) -> T:
    """Charge for a new value. A container pays for its slots; what is in them was paid for already."""
    item: Any = value
    kind = type(item)
    if issubclass(kind, str):
        meter.charge(text_size(item))
    elif kind is int:
        check_bits(item.bit_length())
    elif issubclass(kind, (list, tuple, dict)):
        weigh(item, meter)
        meter.charge(ITEM_BYTES + len(item) * (ITEM_BYTES if issubclass(kind, dict) else SLOT_BYTES))
    elif issubclass(kind, Iterator):
        # Far above its true size, to bound how deep a chain of lazy filters can get.
        meter.charge(OBJECT_BYTES)
    return value


def charge_use(value: Any, meter: Meter) -> Any:
    """The bare value, about to be worked on. Work on anything large is timed at once."""
    value = unwrap(value)
    kind = type(value)
    if kind is int or (kind is str and len(value) < _SHORT_TEXT):
        meter.tick()
    else:
        meter.seconds_left()
    return value


def metered_iter(items: Iterable[T], meter: Meter) -> Iterator[T]:
    """Iterate lazily, and stop once the items seen could not all be held."""
    total = 0
    for item in items:
        total += ITEM_BYTES + weigh(item, meter)
        reserve(total, meter)
        meter.tick()
        yield item


def as_text(value: Any, meter: Meter) -> str:
    """What ``{{ value }}`` prints. An object or a list is one line of JSON; nothing prints an address."""
    if type(value) is str:
        return value
    if isinstance(value, Exposed) and _has_text(value):
        return str(value)
    value = unwrap(value)
    if type(value) in SCALARS or isinstance(value, (str, Undefined)):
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
        return charge_new(members, meter)
    if isinstance(value, _COLLECTIONS) and not isinstance(value, (str, *_UNPRINTABLE)):
        return charge_new([as_plain(item, meter, pairs=pairs) for item in metered_iter(value, meter)], meter)
    if isinstance(value, Exposed) and not _has_text(value):
        return _plain_attributes(value, meter, pairs)
    return as_text(value, meter)


def _plain_key(key: object, meter: Meter) -> object:
    key = unwrap(key)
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


def step(owner: Any, key: Any) -> Any:
    if type(key) is not str:
        key = unwrap(key)
        if type(key) is not int:
            check_clock()
    if isinstance(owner, Shown):
        found = owner.template_child(key)
    elif isinstance(owner, Exposed):
        found = _from_host(owner, key)
    elif isinstance(owner, Undefined):
        return owner
    else:
        found = _from_value(owner, key)
    return undefined(key) if found is MISSING else found


def _from_host(owner: Exposed, key: Any) -> Any:
    allowed = isinstance(key, str) and key in owner.template_names
    if allowed and not isinstance(owner, Mapping):
        return getattr(owner, key)
    check_clock()
    found = _item(owner, key)
    return getattr(owner, key) if allowed and found is MISSING else found


def _from_value(owner: Any, key: Any) -> Any:
    if isinstance(owner, (dict, Mapping, TemplateReference)):
        return _item(owner, key)
    if not isinstance(key, str):
        return _item(owner, key) if isinstance(owner, Sequence) else MISSING
    if isinstance(owner, (Namespace, TemplateModule)):
        return MISSING if key.startswith("_") else getattr(owner, key, MISSING)
    for kind, names in _ATTRIBUTES:
        if isinstance(owner, kind):
            return getattr(owner, key, MISSING) if key in names else MISSING
    return MISSING


def _item(owner: Any, key: Any) -> Any:
    try:
        return owner[key]
    except (LookupError, TypeError):
        return MISSING
