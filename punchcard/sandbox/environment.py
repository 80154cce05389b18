"""The Jinja environment. It holds nothing of any render or preset, so one serves the whole process."""

from collections.abc import Iterator
from functools import lru_cache
from io import StringIO
from types import CodeType
from typing import Any, Literal, cast

from jinja2 import ChainableUndefined, Template, nodes
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..cache import Cache
from ..limits import MB, Limits
from ..meter import Meter
from .active import ACTIVE
from .filters import metered_filters, metered_tests
from .generator import MeteredGenerator
from .lookup import step
from .operators import SYMBOLS, calculate
from .run import Run
from .sizes import reserve
from .tags import PromptTags

Syntax = Literal["preset", "exact", "condition"]

_TOKEN_BYTES = 128
_COPIED_NAME_BYTES = 8


class MeteredEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = SYMBOLS
    step = staticmethod(step)

    def __init__(self, syntax: Syntax) -> None:
        super().__init__(
            extensions=[PromptTags, "jinja2.ext.loopcontrols"],
            trim_blocks=syntax == "preset",
            lstrip_blocks=syntax == "preset",
            keep_trailing_newline=True,
            optimized=False,
            undefined=ChainableUndefined,
            cache_size=0,
        )
        self.globals = {}
        self.filters = metered_filters(self)
        self.tests = {**metered_tests(self)}
        self._syntax = syntax
        self._codes: Cache[str, CodeType] = Cache(4 * MB)

    def enter(self) -> Run:
        """The first thing that each compiled template and block does."""
        run = ACTIVE.get()
        run.meter.tick()
        return run

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Reached by the ``attribute=`` of Jinja's filters."""
        ACTIVE.get().meter.tick()
        return step(obj, argument)

    getattr = getitem  # type: ignore[assignment]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return calculate(operator, left, right, ACTIVE.get().meter)

    def get_template(self, name: Any, parent: Any = None, globals: Any = None) -> Template:
        """Reached by ``extends``."""
        return ACTIVE.get().template(name)

    def syntax_tree(self, text: str, meter: Meter) -> nodes.Template:
        parser = Parser(self, text, state="variable" if self._syntax == "condition" else None)
        parser.stream = TokenStream(_metered(parser.stream, meter), None, None)
        if self._syntax != "condition":
            return parser.parse()
        test = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail("a condition is one expression, and this has more after it")
        holds = nodes.Output([nodes.TemplateData("true", lineno=1)], lineno=1)
        return nodes.Template([nodes.If(test, [holds], [], [], lineno=1)], lineno=1)

    def build(self, text: str, file: str, limits: Limits) -> Template:
        """Equal texts share their code, whatever their files. Compiling has an allowance of its own."""
        code = self._codes.fetch(text, lambda: self._generate_code(text, Meter(limits)), len(text) + 1024)
        template = Template.from_code(self, code, {})
        template.name = file
        return template

    def _generate_code(self, text: str, meter: Meter) -> CodeType:
        tree = self.syntax_tree(text, meter)
        # Jinja copies its table of names for each branch, and cannot be interrupted while it does.
        names = {node.name for node in tree.find_all(nodes.Name)}
        reserve(_COPIED_NAME_BYTES * len(names) * sum(1 for _ in tree.find_all(nodes.If)), meter)
        generator = MeteredGenerator(self, meter)
        generator.visit(tree)
        return compile(cast(StringIO, generator.stream).getvalue(), "<template>", "exec")


def _metered(tokens: TokenStream, meter: Meter) -> Iterator[Token]:
    for token in tokens:
        meter.charge(_TOKEN_BYTES)
        yield token


@lru_cache
def environment_for(syntax: Syntax) -> MeteredEnvironment:
    return MeteredEnvironment(syntax)
