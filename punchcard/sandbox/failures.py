"""Turns whatever goes wrong into one of Punchcard's errors, with the template's file and line."""

from traceback import walk_tb
from types import FrameType

from jinja2 import TemplateSyntaxError

from ..errors import LimitError, PunchcardError, TemplateError

Place = tuple[str, int | None]

_RENDER_LIMITS = ("", "render_bytes", "render_seconds")


def place_of(frame: FrameType, code_line: int) -> Place | None:
    """Where in its template a frame of compiled code is; ``None`` for any other frame."""
    template = frame.f_globals.get("__jinja_template__")
    return None if template is None else (template.name, template.get_corresponding_lineno(code_line))


def compile_failure(error: Exception, file: str) -> PunchcardError:
    if isinstance(error, LimitError):
        return LimitError(f"{file}: too large to compile: {error.cause}", limit=error.limit)
    if isinstance(error, TemplateSyntaxError):
        return TemplateError(error.message or "invalid syntax", file=file, line=error.lineno)
    cause = error.msg if isinstance(error, SyntaxError) else str(error)
    if isinstance(error, (RecursionError, MemoryError)) or cause.startswith("too many"):
        cause = "tags or expressions are nested too deeply"
    return TemplateError(cause, file=file, line=1)


def render_failure(error: Exception, file: str) -> PunchcardError:
    """A host's own error comes back as it is."""
    if isinstance(error, PunchcardError) and not (
        isinstance(error, LimitError) and error.limit in _RENDER_LIMITS
    ):
        return error
    frames = reversed(list(walk_tb(error.__traceback__)))
    file, line = next(filter(None, (place_of(*frame) for frame in frames)), (file, 1))
    if isinstance(error, LimitError):
        return LimitError(f"{file}:{line}: {error.cause}", limit=error.limit)
    if isinstance(error, RecursionError):
        return LimitError(f"{file}:{line}: templates or values are nested too deeply")
    return TemplateError(_cause(error), file=file, line=line)


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"there is no key {error!s:.200}"
    return str(error)[:500] or type(error).__name__
