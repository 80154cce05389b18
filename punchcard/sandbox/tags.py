"""The syntax of ``{% message %}`` and ``{% history %}``.

Jinja takes no new kinds of node, so each parses to a filter block whose filter no template can name.
"""

from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

from .parts import HISTORY_KEYWORDS, MESSAGE_KEYWORDS

MESSAGE = "<message>"
HISTORY = "<history>"


class PromptTags(Extension):
    tags = {"message", "history"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        tag = next(parser.stream)
        if tag.value == "history":
            return _block(HISTORY, [], _keywords(parser, "history", HISTORY_KEYWORDS), [], tag.lineno)
        if parser.stream.current.type == "block_end" or parser.stream.look().type == "assign":
            parser.fail('a message starts with its role, as in {% message "system" %}', tag.lineno)
        role = parser.parse_expression()
        keywords = _keywords(parser, "message", MESSAGE_KEYWORDS)
        body = parser.parse_statements(("name:endmessage",), drop_needle=True)
        return _block(MESSAGE, [role], keywords, body, tag.lineno)


def _keywords(parser: Parser, tag: str, allowed: frozenset[str]) -> list[nodes.Keyword]:
    found: dict[str, nodes.Keyword] = {}
    parser.stream.skip_if("comma")
    while parser.stream.current.type != "block_end":
        name = parser.stream.expect("name")
        if name.value not in allowed:
            parser.fail(f"{tag} has no {name.value}=; it takes {', '.join(sorted(allowed))}", name.lineno)
        if name.value in found:
            parser.fail(f"{name.value}= is given twice", name.lineno)
        parser.stream.expect("assign")
        found[name.value] = nodes.Keyword(name.value, parser.parse_expression(), lineno=name.lineno)
        parser.stream.skip_if("comma")
    return list(found.values())


def _block(
    name: str, args: list[nodes.Expr], keywords: list[nodes.Keyword], body: list[nodes.Node], line: int
) -> nodes.Node:
    call = nodes.Filter(None, name, args, keywords, None, None, lineno=line)
    return nodes.FilterBlock(body, call, lineno=line)
