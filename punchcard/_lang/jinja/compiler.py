"""Compiles Jinja so that whatever can loop, grow or call goes through the ``Run``, which meters it.

Nothing is evaluated here: Jinja's own compiler would fold constants, which runs filters while compiling.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import StringIO
from types import CodeType
from typing import Any, Literal, cast

from jinja2 import ChainableUndefined, Environment, Template, nodes
from jinja2.compiler import CodeGenerator, Frame, operators
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..._base.cache import TEMPLATES, Cache
from ..._base.meter import Meter
from ...limits import Limits
from .builtins import SYMBOLS, calculate
from .filters import metered_filters, metered_tests
from .tags import HISTORY, MESSAGE, PromptTags
from .values import ACTIVE, SLOT_BYTES, Running, reserve, step, text_size

# Python needs about this many bytes to compile one byte of code.
_COMPILING_FACTOR = 16

Syntax = Literal["preset", "exact", "condition"]

_TOKEN_BYTES = 128
_COPIED_NAME_BYTES = 8


class MeteredGenerator(CodeGenerator):
    def __init__(self, environment: Environment, meter: Meter) -> None:
        super().__init__(environment, None, None, optimized=False)
        self._meter = meter

    def write(self, x: str) -> None:
        self._meter.charge(min(len(x), 256) * _COMPILING_FACTOR + len(x))
        super().write(x)

    def write_commons(self) -> None:
        super().write_commons()
        self.writeline("run = environment.enter()")
        self.writeline("out, step, charge = run.out, environment.step, run.meter.charge")

    def pull_dependencies(self, nodes: Iterable[nodes.Node]) -> None:
        """Filters and tests are fetched where they are used, so a branch not taken costs nothing."""

    def _call(self, function: str, frame: Frame, *arguments: nodes.Node | str | None) -> None:
        """Write a call. A string is written as it is."""
        self.write(f"{function}(")
        for argument in arguments:
            if isinstance(argument, nodes.Node):
                self.visit(argument, frame)
            else:
                self.write(str(argument))
            self.write(", ")
        self.write(")")

    @contextmanager
    def _indented(self, header: str, node: nodes.Node) -> Iterator[None]:
        self.writeline(header, node)
        self.indent()
        self.writeline("pass")
        yield
        self.outdent()

    def _sealed(self, place: str, node: nodes.Node) -> Any:
        return self._indented(f"with run.sealed({place!r}):", node)

    # Output

    def start_write(self, frame: Frame, node: nodes.Node | None = None) -> None:
        super().start_write(frame, node)
        self.write("out(")

    def end_write(self, frame: Frame) -> None:
        self.write(")")
        super().end_write(frame)

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        if frame.require_output_check:
            with self._indented("if parent_template is None:", node):
                self._write_output(node, frame)
        else:
            self._write_output(node, frame)

    def _write_output(self, node: nodes.Output, frame: Frame) -> None:
        literals = [child.data for child in node.nodes if isinstance(child, nodes.TemplateData)]
        if literals:
            self.writeline(f"charge({sum(text_size(text) + SLOT_BYTES for text in literals)})", node)
        for child in node.nodes:
            super().start_write(frame, child)
            if isinstance(child, nodes.TemplateData):
                self.write(repr(child.data))
            else:
                self._call("out", frame, child)
            super().end_write(frame)

    # Statements

    def visit_FilterBlock(self, node: nodes.FilterBlock, frame: Frame) -> None:
        if node.filter.name not in (MESSAGE, HISTORY):
            with self._sealed("a filter block", node):
                super().visit_FilterBlock(node, frame)
        elif frame.require_output_check:
            self.fail("in a template that extends another, this tag belongs inside a block", node.lineno)
        elif node.filter.name == HISTORY:
            self._emit("run.history", node, frame)
        else:
            self._write_message(node, frame)

    def _write_message(self, node: nodes.FilterBlock, frame: Frame) -> None:
        inner = frame.inner()
        inner.symbols.analyze_node(node)
        self.enter_frame(inner)
        self.buffer(inner)
        with self._sealed("another message", node):
            self.blockvisit(node.body, inner)
        self._emit("run.message", node, inner, f", concat({inner.buffer})")
        self.leave_frame(inner)

    def _emit(self, function: str, node: nodes.FilterBlock, frame: Frame, text: str = "") -> None:
        self.writeline(f"{function}(__jinja_template__.name, {node.lineno}{text}", node)
        self.signature(node.filter, frame)
        self.write(")")

    def visit_AssignBlock(self, node: nodes.AssignBlock, frame: Frame) -> None:
        with self._sealed("a set block", node):
            super().visit_AssignBlock(node, frame)

    def visit_CallBlock(self, node: nodes.CallBlock, frame: Frame) -> None:
        if frame.require_output_check:
            self.fail("in a template that extends another, a call belongs inside a block", node.lineno)
        super().visit_CallBlock(node, frame)

    def visit_NSRef(self, node: nodes.NSRef, frame: Frame) -> None:
        # Jinja checks this for {% set a.b = c %} only, and lets the block form write to any dict.
        self.writeline(f"run.writable({frame.symbols.ref(node.name)})[{node.attr!r}]", node)

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        node.iter = _through("iterable", node.iter)
        node.body.insert(0, nodes.ExprStmt(_through("meter.tick"), lineno=node.lineno))
        if node.test is not None:
            node.test = _through("use", node.test)
        super().visit_For(node, frame)

    def visit_Include(self, node: nodes.Include, frame: Frame) -> None:
        if frame.require_output_check:
            self.fail("in a template that extends another, an include belongs inside a block", node.lineno)
        self.writeline("yield from " if frame.buffer is None else f"{frame.buffer} += ", node)
        self._call(
            "run.include", frame, node.template, repr(node.ignore_missing), self._variables(node, frame)
        )

    def _import_common(self, node: nodes.Import | nodes.FromImport, frame: Frame) -> None:
        self._call("run.module", frame, node.template, self._variables(node, frame))

    def _variables(self, node: nodes.Include | nodes.Import | nodes.FromImport, frame: Frame) -> str:
        return f"context.get_all(), {self.dump_local_context(frame)}" if node.with_context else "{}, {}"

    def visit_ScopedEvalContextModifier(self, node: nodes.ScopedEvalContextModifier, frame: Frame) -> None:
        self.fail("autoescape is not available: a prompt is not HTML", node.lineno)

    # Expressions

    def visit_Name(self, node: nodes.Name, frame: Frame) -> None:
        if node.ctx == "load":
            local = frame.symbols.ref(node.name)
            self.write(f"(run.read({node.name!r}) if {local} is missing else {local})")
        else:
            super().visit_Name(node, frame)

    def visit_Const(self, node: nodes.Const, frame: Frame) -> None:
        self.write("1e999" if node.value == float("inf") else repr(node.value))

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        self._call("step", frame, node.node, repr(node.attr))

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Slice):
            self._call("run.cut", frame, node.node, node.arg.start, node.arg.stop, node.arg.step)
        else:
            self._call("step", frame, node.node, node.arg)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        self._call("run.concatenate", frame, *node.nodes)

    def visit_Compare(self, node: nodes.Compare, frame: Frame) -> None:
        self._call("(run.use", frame, node.expr)
        for operand in node.ops:
            self._call(f" {operators[operand.op]} run.use", frame, operand.expr)
        self.write(")")

    def visit_List(self, node: nodes.List, frame: Frame) -> None:
        self.write("run.keep(")
        super().visit_List(node, frame)
        self.write(")")

    def visit_Tuple(self, node: nodes.Tuple, frame: Frame) -> None:
        self.write("run.keep(" if node.ctx == "load" else "(")
        super().visit_Tuple(node, frame)
        self.write(")")

    def visit_Dict(self, node: nodes.Dict, frame: Frame) -> None:
        for pair in node.items:
            pair.key = _through("use", pair.key)
        self.write("run.keep(")
        super().visit_Dict(node, frame)
        self.write(")")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        callee = node.node
        if isinstance(callee, nodes.EnvironmentAttribute):
            self._call(f"run.{callee.name}", frame, *node.args)
            return
        if isinstance(callee, nodes.Getattr):
            self.write("run.call_method(")
            self.visit(callee.node, frame)
            self.write(f", {callee.attr!r}")
        else:
            self.write("run.call(")
            self.visit(callee, frame)
        self.signature(node, frame, {"caller": "caller"} if forward_caller else None)
        self.write(")")

    def signature(
        self, node: nodes.Call | nodes.Filter | nodes.Test, frame: Frame, extra_kwargs: Any = None
    ) -> None:
        if node.dyn_args is not None:
            node.dyn_args = _through("spread", node.dyn_args)
        if node.dyn_kwargs is not None:
            node.dyn_kwargs = _through("keywords", node.dyn_kwargs)
        super().signature(node, frame, extra_kwargs)

    @contextmanager
    def _filter_test_common(
        self, node: nodes.Filter | nodes.Test, frame: Frame, is_filter: bool
    ) -> Iterator[None]:
        kind = "filter" if is_filter else "test"
        if node.name not in getattr(self.environment, f"{kind}s"):
            self.fail(f"there is no {kind} named {node.name!r}", node.lineno)
        self.write(f"environment.{kind}s[{node.name!r}](")
        yield
        self.signature(node, frame)
        self.write(")")


def _through(method: str, *values: nodes.Node) -> nodes.Expr:
    """``run.<method>(*values)``, carried by a kind of node that no template can make."""
    line = values[0].lineno if values else None
    return nodes.Call(nodes.EnvironmentAttribute(method), list(values), [], None, None, lineno=line)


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
        self._codes: Cache[str, CodeType] = Cache(TEMPLATES)

    def enter(self) -> Running:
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
        code = self._codes.fetch(text, lambda: self._generate_code(text, Meter(limits)), 4 * len(text) + 1024)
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
