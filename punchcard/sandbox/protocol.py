"""What a host's objects must be for a template to touch them."""

from typing import Any, ClassVar, Final

from jinja2 import ChainableUndefined

MISSING: Final = object()
SCALARS: Final = frozenset({str, int, float, bool, type(None)})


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


def bare(value: Any) -> Any:
    """Drop a scalar's description. Every operator, filter, test and method starts with this."""
    if type(value) in SCALARS or not isinstance(value, Shown):
        return value
    return value.template_bare()


def undefined(name: object) -> ChainableUndefined:
    return ChainableUndefined(name=str(name)[:80] if type(name) in SCALARS else "item")
