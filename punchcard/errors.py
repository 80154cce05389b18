"""Every error that Punchcard raises, and the wording that their messages share.

PunchcardError
├── AssetError      a card, book, preset or chat cannot be read
├── StateError      an op, a patch or an initial state breaks a rule
├── TemplateError   a template cannot be compiled or run
├── BudgetError     the required messages do not fit
├── LimitError      input is past a stated limit
├── NotFoundError   no such session, turn, actor, memory or named asset
├── ConflictError   the head moved, or an id is taken
├── StoreError      the database cannot be opened, read or written
├── ModelError      a language model's server refused, failed or broke off
└── UsageError      an argument is wrong, or an extra is not installed
"""

import copy
import copyreg
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class PunchcardError(Exception):
    """The root of the tree. Every error pickles whole."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Calling the class again would add the file and the line to the message a second time.
        return copyreg.__newobj__, (type(self), *self.args), vars(self)  # type: ignore[attr-defined]


class AssetError(PunchcardError):
    """Prints as ``file: field: cause``, leaving out what is not known."""

    def __init__(self, cause: str, *, file: str = "", field: str = "") -> None:
        super().__init__(": ".join(part for part in (file, field, cause) if part))
        self.cause, self.file, self.field = cause, file, field


class StateError(PunchcardError):
    """``code`` is one of a closed list; ``path`` is the pointer or patch key at fault."""

    def __init__(self, cause: str, *, code: str = "invalid_state", path: str = "") -> None:
        super().__init__(f"{path:.300}: {cause} ({code})" if path else f"{cause} ({code})")
        self.cause, self.code, self.path = cause, code, path

    def _restated(self, path: str, *, cause: str = "", code: str = "") -> "StateError":
        """The same error, of the same class, at another place."""
        error = copy.copy(self)
        error.cause, error.code, error.path = cause or self.cause, code or self.code, path
        error.args = StateError(error.cause, code=error.code, path=path).args
        return error


class TemplateError(PunchcardError):
    """Prints as ``file:line: cause``."""

    def __init__(self, cause: str, *, file: str = "<template>", line: int | None = None) -> None:
        super().__init__(f"{file}:{line}: {cause}" if line else f"{file}: {cause}")
        self.cause, self.file, self.line = cause, file, line


class BudgetError(PunchcardError):
    """Says what did not fit, and by how much."""


class LimitError(PunchcardError):
    """``limit`` is the name of the field of ``Limits`` that was passed."""

    def __init__(self, cause: str, *, limit: str = "") -> None:
        super().__init__(f"{cause} (limit: {limit})" if limit else cause)
        self.cause, self.limit = cause, limit


class NotFoundError(PunchcardError):
    """Something hidden from an actor is reported just like something that does not exist."""


class ConflictError(PunchcardError):
    """Nothing was written. Read the head again, then retry."""


class StoreError(PunchcardError):
    """The write that raised it was not acknowledged, and earlier ones are intact."""


class ModelError(PunchcardError):
    """``cause`` is Punchcard's own words. ``detail`` is the server's, which may quote the prompt.

    ``status`` is that of a refusal over HTTP, and ``retry_after`` the seconds that it asked to wait.
    """

    def __init__(
        self,
        cause: str,
        *,
        code: str = "",
        status: int | None = None,
        detail: str = "",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause, self.code, self.status, self.detail, self.retry_after = (
            cause,
            code,
            status,
            detail,
            retry_after,
        )


class UsageError(PunchcardError, ValueError):
    """Says what is accepted, or what to install."""

    @classmethod
    def missing_extra(cls, extra: str, purpose: str) -> "UsageError":
        return cls(f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in Punchcard's folder")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Case makes no difference."""
    by_folded = {name.casefold(): name for name in known}
    found = get_close_matches(word[:200].casefold(), by_folded, 1, cutoff)
    return by_folded[found[0]] if found else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question, or nothing."""
    near = nearest(word, known)
    return "" if near is None else f"Did you mean {near!r}?"


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith(("ry", "py")) else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"
