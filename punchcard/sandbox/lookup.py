"""``a.b`` and ``a[b]``, which mean the same: keys first, then attributes from an allow-list.

The methods of text, lists and mappings are not attributes. They exist only where they are called, so a
missing ``state.items`` is undefined and ``state.items()`` works beside a key of that name.
"""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from jinja2 import Undefined
from jinja2.environment import TemplateModule
from jinja2.runtime import BlockReference, LoopContext, Macro, TemplateReference
from jinja2.utils import Cycler, Namespace

from .active import check_clock
from .protocol import MISSING, Exposed, Shown, bare, undefined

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


def step(owner: Any, key: Any) -> Any:
    if type(key) is not str:
        key = bare(key)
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
