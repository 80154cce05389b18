"""Renders templates and evaluates conditions. Every failure names the template's file and line."""

from collections.abc import Callable, Iterator, Mapping
from time import thread_time
from traceback import walk_tb
from types import FrameType
from typing import Any

from jinja2 import Template, TemplateSyntaxError, nodes

from ..._base.cache import CONDITIONS, TEMPLATES, Cache, memoised
from ..._base.message import Message
from ..._base.meter import Meter
from ...errors import LimitError, PunchcardError, TemplateError
from ...limits import DEFAULT_LIMITS, Limits
from .compiler import Syntax, environment_for
from .run import Run
from .tags import MessagePart, Part, Source
from .values import ACTIVE, text_size

Place = tuple[str, int | None]

_RENDER_LIMITS = ("", "render_bytes", "render_seconds")

_CONDITION = "<condition>"
REFERENCES = (nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)


def place_of(frame: FrameType, code_line: int) -> Place | None:
    """Where in its template a frame of compiled code is; ``None`` for any other frame."""
    template = frame.f_globals.get("__jinja_template__")
    return None if template is None else (template.name, template.get_corresponding_lineno(code_line))


def _compile_failure(error: Exception, file: str) -> PunchcardError:
    if isinstance(error, LimitError):
        return LimitError(f"{file}: too large to compile: {error.cause}", limit=error.limit)
    if isinstance(error, TemplateSyntaxError):
        return TemplateError(error.message or "invalid syntax", file=file, line=error.lineno)
    if isinstance(error, SyntaxError):
        return TemplateError(f"is nested too deeply, or is not valid: {error.msg}", file=file, line=1)
    is_too_deep = isinstance(error, (RecursionError, MemoryError))
    cause = "tags or expressions are nested too deeply" if is_too_deep else str(error)
    return TemplateError(cause, file=file, line=1)


def _render_failure(error: Exception, file: str) -> PunchcardError:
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
    if isinstance(error, KeyError):
        return TemplateError(f"there is no key {error!s:.200}", file=file, line=line)
    return TemplateError(str(error)[:500] or type(error).__name__, file=file, line=line)


class Sandbox:
    """Renders one preset's templates. Cheap to make, and safe across threads.

    ``load`` finds a template by name, and is asked once for each that it finds.
    """

    def __init__(self, load: Callable[[str], Source | None], limits: Limits) -> None:
        self._load = load
        self._limits = limits
        self._named: Cache[str, Template] = Cache(TEMPLATES)
        self._roots: Cache[tuple[Source, Syntax], Template] = Cache(TEMPLATES)

    def render(
        self, source: Source, names: Mapping[str, object], meter: Meter, parts: list[Part] | None = None
    ) -> list[Part]:
        """The messages and the history, in order. Each is appended to ``parts`` as it is emitted.

        Empty messages vanish. A template that reaches neither tag is one system message.
        """
        parts = [] if parts is None else parts
        template = self._root(source, "preset", meter)
        run = Run(template.environment, self._find, names, meter, parts)
        output, first_text = _execute(template, run)
        if first_text is not None and run.tagged:
            cause = f"text outside any message: {output.strip()[:40]!r}"
            raise TemplateError(cause, file=first_text[0], line=first_text[1])
        if first_text is not None:
            parts.append(MessagePart(Message("system", output.strip()), file=source.file))
        return parts

    def render_text(self, source: Source, names: Mapping[str, object], meter: Meter) -> str:
        """The exact text: no white space is trimmed, and the two tags are refused."""
        template = self._root(source, "exact", meter)
        return _execute(template, Run(template.environment, self._find, names, meter, None))[0]

    def check(self, source: Source) -> None:
        """Compile a preset's template, and raise what is wrong with it."""
        self._root(source, "preset", Meter(self._limits))

    def _root(self, source: Source, syntax: Syntax, meter: Meter) -> Template:
        template = self._roots.get((source, syntax))
        if template is None:
            with meter.paused():
                template = _build(source, syntax, self._limits)
            self._roots.put((source, syntax), template, _weight(source))
        return template

    def _find(self, name: str, meter: Meter) -> Template | None:
        template = self._named.get(name)
        if template is None:
            meter.seconds_left()
            source = self._load(name)
            if source is not None:
                template = self._named.put(name, self._root(source, "preset", meter), _weight(source))
        return template


def _weight(source: Source) -> int:
    return 4 * len(source.text) + 4096


def _build(source: Source, syntax: Syntax, limits: Limits) -> Template:
    limits.check("template_bytes", text_size(source.text), f"{source.file}: the template's size")
    try:
        return environment_for(syntax).build(source.text, source.file, limits)
    except Exception as error:
        raise _compile_failure(error, source.file) from None


def _execute(template: Template, run: Run) -> tuple[str, Place | None]:
    """What the template prints outside its messages, and where the first of it that is not blank is."""
    token = ACTIVE.set(run)
    try:
        stream = template.root_render_func(template.new_context({}, shared=True))
        blank = []
        for chunk in stream:
            blank.append(chunk)
            if chunk and not chunk.isspace():
                place = _paused_at(stream, chunk)
                return "".join([*blank, *stream]), place
        return "".join(blank), None
    except Exception as error:
        failure = _render_failure(error, template.name or "")
        if failure is error:
            raise
        raise failure from error
    finally:
        ACTIVE.reset(token)


def _paused_at(stream: Iterator[str], chunk: str) -> Place | None:
    generator: Any = stream
    while generator.gi_yieldfrom is not None:
        generator = generator.gi_yieldfrom
    file, line = place_of(generator.gi_frame, generator.gi_frame.f_lineno) or ("", None)
    return file, (line or 1) + chunk.count("\n", 0, len(chunk) - len(chunk.lstrip()))


@memoised(CONDITIONS, 4096, 8)
def _condition(expression: str) -> Template:
    return _build(Source(expression, _CONDITION), "condition", DEFAULT_LIMITS)


def check_expression(expression: str) -> None:
    """Raise what is wrong with a condition, without running it."""
    _condition(expression)


def evaluate(expression: str, names: Mapping[str, object], meter: Meter) -> bool:
    start = thread_time()
    template = _condition(expression)
    meter.refund(thread_time() - start)
    return bool(_execute(template, Run(template.environment, lambda *_: None, names, meter, None))[0])


def referenced_templates(source: Source, limits: Limits = DEFAULT_LIMITS) -> list[str | None]:
    """The names that ``source`` extends, includes or imports, with ``None`` for each that is computed."""
    limits.check("template_bytes", text_size(source.text), f"{source.file}: the template's size")
    try:
        return list(_references(source.text, limits))
    except Exception as error:
        raise _compile_failure(error, source.file) from None


@memoised(TEMPLATES, 512, 2)
def _references(text: str, limits: Limits) -> tuple[str | None, ...]:
    tree = environment_for("preset").syntax_tree(text, Meter(limits))
    statements: Iterator[Any] = tree.find_all(REFERENCES)
    return tuple(name for statement in statements for name in _names_in(statement.template))


def _names_in(expression: nodes.Node | None) -> list[str | None]:
    if isinstance(expression, (nodes.List, nodes.Tuple)):
        return [name for item in expression.items for name in _names_in(item)]
    if isinstance(expression, nodes.CondExpr):
        return _names_in(expression.expr1) + _names_in(expression.expr2)
    is_text = isinstance(expression, nodes.Const) and isinstance(expression.value, str)
    return [expression.value if is_text else None]  # type: ignore[union-attr]
