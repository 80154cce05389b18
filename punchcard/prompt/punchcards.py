"""What a template sees, for Python."""

from typing import Any, NoReturn

from ..errors import UsageError
from .template_names import BUILDERS, TemplateNames


class Punchcards:
    """An immutable snapshot of one turn for one actor, with a template's names as attributes.

    Nothing is computed until it is read: ``session.punchcards().state.to_display()``.
    """

    __slots__ = ("_names",)
    _names: TemplateNames

    def __init__(self, names: TemplateNames) -> None:
        object.__setattr__(self, "_names", names)

    def __getattr__(self, name: str) -> Any:
        if name not in BUILDERS:
            raise AttributeError(f"Punchcards have no {name!r}; they have {', '.join(dir(self))}")
        return self._names[name]

    def __dir__(self) -> list[str]:
        return [name for name in BUILDERS if name.isidentifier()]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise UsageError("Punchcards are read-only: change the story with session.apply or session.patch")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        context = self._names.context
        return f"<Punchcards of turn {context.view.record.id} for {context.view.actor.lstrip(chr(0))}>"
